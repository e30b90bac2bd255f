package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
)

// flowAction names the records of a connection, a query or a request.
func flowAction(r netrecord.Record) string {
	if len(r.Actions) > 0 {
		return r.Actions[0].Name
	}
	return cmp.Or(map[string]string{netrecord.DNS: "egress.dns", netrecord.HTTP: policy.EgressHTTP}[r.Protocol], policy.EgressConnect)
}

// recordFlows queues what the trail lacks of a node's records, and returns those that are news to it.
// It asks the trail itself what it has, as a spool may be read twice and a sandbox's list of connections forgets.
func recordFlows(ctx context.Context, tx pgx.Tx, node string, records []netrecord.Record) (news []netrecord.Record, err error) {
	q, ask := db.New(tx), db.ListFreshFlowsParams{Node: node}
	for _, r := range records {
		ask.Sandboxes, ask.Ids = append(ask.Sandboxes, r.SandboxID), append(ask.Ids, r.ID)
		ask.Starts, ask.Revisions = append(ask.Starts, r.StartedAt.Format(time.RFC3339Nano)), append(ask.Revisions, int32(r.Revision))
		ask.Ends = append(ask.Ends, r.EndedAt.Format(time.RFC3339Nano))
	}
	fresh, err := q.ListFreshFlows(ctx, ask)
	if err != nil || len(fresh) == 0 {
		return nil, err
	}
	orgs := map[string]bool{}
	for _, f := range fresh {
		orgs[f.OrgID] = true
	}
	rows, err := q.ListFlowRecords(ctx, db.ListFlowRecordsParams{Orgs: slices.Collect(maps.Keys(orgs)), Ids: ask.Ids})
	if err != nil {
		return nil, err
	}
	// Each has the outcomes that are on record, and "intent".
	type part struct {
		sandbox, id string
		secret      bool
	}
	recorded := map[part][]string{}
	for _, row := range rows {
		key := part{row.SandboxID, row.RequestID, row.Action == policy.SecretUse}
		recorded[key] = append(recorded[key], row.Outcome)
	}
	batch := &pgx.Batch{}
	for _, f := range fresh {
		r := records[f.Place-1]
		names := []string{flowAction(r)}
		if !f.Listed && len(recorded[part{r.SandboxID, r.ID, names[0] == policy.SecretUse}]) > 1 {
			continue
		} else if len(r.Secrets) > 0 && names[0] != policy.SecretUse {
			names = append(names, policy.SecretUse)
		}
		news = append(news, r)
		for i, name := range names {
			for _, record := range flowRecords(r, f, name, i == 0) {
				if !slices.Contains(recorded[part{r.SandboxID, r.ID, name == policy.SecretUse}], record.Outcome) {
					queueRecord(ctx, batch, record)
				}
			}
		}
	}
	return news, tx.SendBatch(ctx, batch).Close()
}

// flowRecords returns a flow's intent and, once it has ended, its outcome. Only the main ones have the policy's part.
func flowRecords(r netrecord.Record, of db.ListFreshFlowsRow, name string, main bool) []db.InsertRecordParams {
	// A record from the future would hold up retention.
	notLater := func(t time.Time) time.Time { return time.UnixMicro(min(t.UnixMicro(), time.Now().UnixMicro())) }
	intent := db.InsertRecordParams{
		OrgID: of.OrgID, Project: of.Project, RequestID: r.ID, At: notLater(r.StartedAt), ActorKind: "sandbox", ActorID: r.SandboxID,
		Delegation: slices.Clone(of.Lineage), Action: name, SandboxID: r.SandboxID, Outcome: audit.Intent,
	}
	if len(of.Lineage) > 0 {
		intent.AccountID = strings.TrimPrefix(of.Lineage[0], "person:")
	}
	for _, id := range []string{of.ParentID, r.SandboxID} {
		if link := "sandbox:" + id; id != "" && !slices.Contains(intent.Delegation, link) {
			intent.Delegation = append(intent.Delegation, link)
		}
	}
	flow := flowDetails{Protocol: r.Protocol, Host: r.Host, Port: int(r.Port), Request: r.Request, Secrets: r.Secrets, Verdict: r.Verdict, NetworkRule: r.Rule}
	if main {
		intent.Tier, intent.Rule, intent.Policies, intent.ApprovalID = r.Tier, strings.ReplaceAll(r.PolicyRule, "\x00", ""), r.Policies, r.ApprovalID
		flow.Actions = r.Actions
	}
	if intent.Details, _ = json.Marshal(flow); r.EndedAt.IsZero() {
		return []db.InsertRecordParams{intent}
	}
	outcome := intent
	if outcome.At, outcome.Outcome = notLater(r.EndedAt), r.Verdict; r.Verdict == netrecord.Allowed {
		outcome.Outcome = "ok"
	}
	// A connection learns only later that some of its requests left no record, which a suggestion must allow for.
	if !slices.ContainsFunc(flow.Actions, func(a policy.Action) bool { return a.Attributes[policy.Unrecorded] == true }) {
		flow.Actions = nil
	}
	flow.BytesSent, flow.BytesReceived, flow.Duration = r.BytesSent, r.BytesReceived, new(r.EndedAt.Sub(r.StartedAt).Microseconds())
	outcome.Details, _ = json.Marshal(flow)
	return []db.InsertRecordParams{intent, outcome}
}

// flowDetails are those of an egress record.
type flowDetails struct {
	Protocol      string          `json:"protocol"`
	Host          string          `json:"host"`
	Port          int             `json:"port,omitempty"`
	Request       string          `json:"request,omitempty"`
	Secrets       []string        `json:"secrets,omitempty"`
	Verdict       string          `json:"verdict"`
	NetworkRule   string          `json:"network_rule,omitempty"`
	Actions       []policy.Action `json:"actions,omitempty"`
	BytesSent     int64           `json:"bytes_sent,omitempty"`
	BytesReceived int64           `json:"bytes_received,omitempty"`
	Duration      *int64          `json:"duration_us,omitempty"`
}
