package gateway

import api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"

func (m mounter) mountSink() {
	p := m.plane
	unary(m, api.SinkServiceCreateSinkProcedure, p.CreateSink)
	unary(m, api.SinkServiceListSinksProcedure, p.ListSinks)
	unary(m, api.SinkServiceUpdateSinkProcedure, p.UpdateSink)
	unary(m, api.SinkServiceRotateSinkSecretProcedure, p.RotateSinkSecret)
	unary(m, api.SinkServiceDeleteSinkProcedure, p.DeleteSink)
	unary(m, api.SinkServiceTestSinkProcedure, p.TestSink)
	unary(m, api.SinkServiceReplaySinkProcedure, p.ReplaySink)
	unary(m, api.SinkServiceListSinkDeliveriesProcedure, p.ListSinkDeliveries)
}
