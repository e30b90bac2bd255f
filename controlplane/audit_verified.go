package controlplane

import (
	"context"
	"encoding/json"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// verificationsRead is how far back the last finding is looked for, as a verification may also be refused or cut short.
const verificationsRead = 20

// addVerification gives a status what the last verification found, as the trail itself has it.
func (p *Plane) addVerification(ctx context.Context, orgID string, status *hutchv1.AuditStatus) error {
	found, _, err := p.trail.Search(ctx, orgID, trail.Filter{Action: "audit.verify", Kind: audit.Outcome}, "", nil, verificationsRead)
	for _, pair := range found {
		var r audit.Record
		var results struct{ Through int64 }
		if json.Unmarshal(pair.Record, &r) != nil || r.Outcome != "ok" && r.Outcome != string(fault.AuditBroken) {
			continue
		}
		if status.VerifiedAt = timestamppb.New(r.At); r.Outcome == "ok" && json.Unmarshal(r.Details, &results) == nil {
			status.VerifiedThrough = results.Through
		}
		break
	}
	return err
}
