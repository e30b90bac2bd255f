package gateway

import api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"

func (m mounter) mountPreviews() {
	p := m.plane
	unary(m, api.PreviewServiceExposeProcedure, p.Expose)
	unary(m, api.PreviewServiceListPreviewsProcedure, p.ListPreviews)
	unary(m, api.PreviewServiceUnexposeProcedure, p.Unexpose)
	unary(m, api.PreviewServiceCreatePreviewLinkProcedure, p.CreatePreviewLink)
	unary(m, api.PreviewServiceListPreviewLinksProcedure, p.ListPreviewLinks)
	unary(m, api.PreviewServiceRevokePreviewLinkProcedure, p.RevokePreviewLink)
	unary(m, api.PreviewServiceGetPreviewSettingsProcedure, p.GetPreviewSettings)
	unary(m, api.PreviewServiceSetPreviewSettingsProcedure, p.SetPreviewSettings)
	unary(m, api.PreviewServiceRotatePreviewKeyProcedure, p.RotatePreviewKey)
}
