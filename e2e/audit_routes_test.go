package e2e

import "maps"

func init() {
	maps.Copy(apiRoutes, map[string]route{
		"POST /hutch.v1.AuditService/SearchAudit":        {needs: "audit.read", body: `{"filter": {"action": "process.exec"}}`},
		"POST /hutch.v1.AuditService/TailAudit":          {needs: "audit.read", body: `{}`},
		"POST /hutch.v1.AuditService/GetAuditStatus":     {needs: "audit.read", body: `{}`},
		"POST /hutch.v1.AuditService/SetAuditRetention":  {needs: "audit.manage", body: `{"days": 100}`},
		"POST /hutch.v1.AuditService/GetAuditCheckpoint": {needs: "audit.read", wide: true, body: `{}`},
		"POST /hutch.v1.AuditService/GetAuditKey":        {body: `{}`},
		"POST /hutch.v1.AuditService/VerifyAudit":        {needs: "audit.read", wide: true, body: `{}`},
		"POST /hutch.v1.AuditService/GetReceipt":         {needs: "process.read", also: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},
		"GET /v1/audit/export":                           {needs: "audit.read", path: "/v1/audit/export?action=process.exec"},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /audit":            {needs: "audit.read", path: "/audit?sandbox=$SANDBOX&action=process.exec"},
		"POST /audit/verify":    {needs: "audit.read", wide: true, path: "/audit/verify?sandbox=$SANDBOX&action=process.exec"},
		"POST /audit/retention": {needs: "audit.manage", body: "days=100"},
	})
}
