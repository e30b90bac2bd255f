package gateway

import api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"

func (m mounter) mountBuilds() {
	p := m.plane
	unary(m, api.TemplateServiceStartBuildProcedure, p.StartBuild)
	unary(m, api.TemplateServiceGetBuildProcedure, p.GetBuild)
	unary(m, api.TemplateServiceListBuildsProcedure, p.ListBuilds)
	stream(m, api.TemplateServiceReadBuildLogProcedure, p.ReadBuildLog)
	unary(m, api.TemplateServiceCancelBuildProcedure, p.CancelBuild)
}
