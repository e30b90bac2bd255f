package gateway

import api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"

func (m mounter) mountFleet() {
	p := m.plane
	unary(m, api.FleetServiceListNodesProcedure, p.ListNodes)
	unary(m, api.FleetServiceGetNodeProcedure, p.GetNode)
	unary(m, api.FleetServiceUpdateNodeProcedure, p.UpdateNode)
	unary(m, api.FleetServiceCordonNodeProcedure, p.CordonNode)
	unary(m, api.FleetServiceUncordonNodeProcedure, p.UncordonNode)
	unary(m, api.FleetServiceDrainNodeProcedure, p.DrainNode)
}
