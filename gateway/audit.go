package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"hutch.dev/hutch/controlplane"
	api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"
)

func (m mounter) mountAudit() {
	p := m.plane
	unary(m, api.AuditServiceSearchAuditProcedure, p.SearchAudit)
	stream(m, api.AuditServiceTailAuditProcedure, p.TailAudit)
	unary(m, api.AuditServiceGetAuditStatusProcedure, p.GetAuditStatus)
	unary(m, api.AuditServiceSetAuditRetentionProcedure, p.SetAuditRetention)
	unary(m, api.AuditServiceGetAuditCheckpointProcedure, p.GetAuditCheckpoint)
	unary(m, api.AuditServiceGetAuditKeyProcedure, p.GetAuditKey)
	unary(m, api.AuditServiceVerifyAuditProcedure, p.VerifyAudit)
	unary(m, api.AuditServiceGetReceiptProcedure, p.GetReceipt)
	m.router.Get("/v1/audit/export", m.download(m.exportAudit,
		"format", "since", "until", "actor", "sandbox", "action", "outcome", "kind", "request", "project", "after"))
}

func (g *gateway) exportAudit(r *http.Request, _ controlplane.FileRef, out *body) error {
	filter, err := controlplane.AuditFilterOf(r.URL.Query(), "format")
	if err != nil {
		return err
	}
	format := strings.ToLower(cmp.Or(r.URL.Query().Get("format"), "jsonl"))
	out.header.Set("Content-Type", controlplane.AuditFormats[format])
	return g.plane.ExportAudit(r.Context(), actor(r.Context()), filter, format, out)
}
