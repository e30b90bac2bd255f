package controlplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
)

// life sums a sandbox's records up into a receipt.
type life struct {
	audit.Receipt
	created bool
	text    int
	listed  map[[2]string]bool
	// processes are by their ids, which a caller may give to several. calls, attaches and lendings are by the request whose outcome is awaited.
	processes map[string][]*audit.Command
	calls     map[string]*audit.Command
	attaches  map[string]attach
	lendings  map[string][]string
	// exits are the attaches that saw an end.
	exits []attach
	// flows have the last word on each request of the sandbox's own.
	flows     map[string]flowDetails
	approvals map[string]*audit.Approval
}

func newLife(row db.Sandbox) *life {
	l := &life{
		listed: map[[2]string]bool{}, processes: map[string][]*audit.Command{}, attaches: map[string]attach{}, calls: map[string]*audit.Command{},
		lendings: map[string][]string{}, flows: map[string]flowDetails{}, approvals: map[string]*audit.Approval{},
	}
	l.Receipt = audit.Receipt{
		OrgID: row.OrgID, Statement: receiptStatement, Gaps: []string{}, Policies: []string{}, Commands: []*audit.Command{}, HostsReached: []*audit.Host{},
		HostsNotReached: []*audit.Host{}, SecretsLent: []string{}, SecretsUsed: []*audit.SecretUse{}, Approvals: []*audit.Approval{},
		Sandbox: audit.ReceiptSandbox{
			ID: row.ID, Project: row.Project, Template: row.Template, Image: row.Image, TemplateDigest: row.TemplateDigest, Runtime: row.Runtime, Tier: row.Tier,
			Parent: row.ParentID, Snapshot: row.OriginID, Delegation: row.Lineage, State: row.State, CreatedAt: row.CreatedAt.UTC(), EndReason: row.EndReason,
		},
	}
	if row.EndedAt != nil {
		l.Sandbox.EndedAt = new(row.EndedAt.UTC())
	}
	return l
}

func (l *life) gap(text string) {
	if !slices.Contains(l.Gaps, text) {
		l.Gaps = append(l.Gaps, text)
	}
}

// room reports whether a list that has so many items can take one more, with its text.
func (l *life) room(what string, items int, text string) bool {
	if items >= limits.ReceiptItems || l.text+len(text) > limits.ReceiptText && text != "" {
		l.gap("Its list of " + what + " was cut at a limit.")
		return false
	}
	l.text += len(text)
	return true
}

func (l *life) addOnce(list *[]string, what, item string) {
	if key := [2]string{what, item}; !l.listed[key] && l.room(what, len(*list), "") {
		l.listed[key], *list = true, append(*list, item)
	}
}

func (l *life) add(r *audit.Record) {
	for _, version := range r.Policies {
		l.addOnce(&l.Policies, "policies", version)
	}
	switch {
	case r.Kind == audit.Event:
		l.addEvent(r)
	case r.Action == "process.attach":
		l.addAttach(r)
	case r.Action == policy.Exec || policy.Catalogue[r.Action].RunsCommands && r.Action != "process.stdin":
		l.addCommand(r)
	case r.Action == "sandbox.create" || r.Action == "secret.lend" || r.Action == "secret.withdraw" || r.Action == "network.update":
		l.addLending(r)
	case r.Kind == audit.Intent && r.ApprovalID != "" && slices.Contains([]string{"approval.request", "approval.decide", "approval.expire"}, r.Action):
		l.addApproval(r)
	case r.Actor.Kind == "sandbox":
		var d flowDetails
		_ = json.Unmarshal(r.Details, &d)
		if d.Actions, d.Request, d.NetworkRule = nil, "", ""; d.Protocol != "" && (r.Kind == audit.Outcome || l.flows[r.RequestID].Duration == nil) {
			l.flows[r.RequestID] = d
		}
	}
}

// addEvent puts the chain's word in place of the row's, which whoever has the database can change.
func (l *life) addEvent(r *audit.Record) {
	var d audit.ReceiptSandbox
	if _ = json.Unmarshal(r.Details, &d); d.Tier == "" {
		return
	}
	s := &l.Sandbox
	s.Template, s.Image, s.TemplateDigest, s.Runtime, s.Tier, s.Parent, s.Resources = d.Template, d.Image, d.TemplateDigest, d.Runtime, d.Tier, d.Parent, d.Resources
	l.created = l.created || r.Action == "sandbox.created"
}

func (l *life) addLending(r *audit.Record) {
	var d struct {
		Name    string
		Secrets []struct{ Name string }
		Also    []policy.Action
	}
	if _ = json.Unmarshal(r.Details, &d); r.Kind == audit.Intent {
		for _, s := range append(d.Secrets, struct{ Name string }{d.Name}) {
			l.lendings[r.RequestID] = append(l.lendings[r.RequestID], s.Name)
		}
		for _, a := range d.Also {
			if name, _ := a.Attributes["name"].(string); a.Name == "secret.lend" {
				l.lendings[r.RequestID] = append(l.lendings[r.RequestID], name)
			}
		}
		return
	}
	for _, name := range l.lendings[r.RequestID] {
		if name != "" && r.Outcome == "ok" {
			l.addOnce(&l.SecretsLent, "lent secrets", name)
		}
	}
	delete(l.lendings, r.RequestID)
}

func (l *life) addApproval(r *audit.Record) {
	var d struct{ Action, Summary, Decision string }
	_ = json.Unmarshal(r.Details, &d)
	a := l.approvals[r.ApprovalID]
	if a == nil {
		if !l.room("approvals", len(l.Approvals), d.Summary) {
			return
		}
		a = &audit.Approval{ID: r.ApprovalID, Action: d.Action, Summary: d.Summary, Decision: "pending"}
		l.approvals[a.ID], l.Approvals = a, append(l.Approvals, a)
	}
	switch {
	case a.DecidedAt != nil:
	case r.Action == "approval.expire":
		a.Decision, a.DecidedAt = "timed_out", new(r.At)
	case r.Action == "approval.decide":
		a.Decision, a.DecidedAt, a.DecidedBy = d.Decision, new(r.At), append(r.Actor.Delegation, r.Actor.String())[0]
	}
}

func (l *life) finish() *audit.Receipt {
	if !l.created {
		l.gap("Its earliest records are not in the chain: they were pruned, or it is older than the chain.")
	}
	l.placeExits()
	reached, missed, uses := map[string]*audit.Host{}, map[string]*audit.Host{}, map[string]*audit.SecretUse{}
	host := func(of map[string]*audit.Host, d flowDetails) *audit.Host {
		key := fmt.Sprintf("%s %05d", d.Host, d.Port)
		of[key] = cmp.Or(of[key], &audit.Host{Host: d.Host, Port: d.Port})
		return of[key]
	}
	for _, d := range l.flows {
		switch {
		case d.Verdict == netrecord.Failed:
			host(missed, d).Failed++
			continue
		case d.Verdict == netrecord.Denied:
			host(missed, d).Denied++
			continue
		case !slices.Contains([]string{netrecord.Allowed, netrecord.Withheld, netrecord.Cut}, d.Verdict):
			host(missed, d).Held++
			l.gap("Some connections or requests were held for a decision, and their end is not on record: they may have gone ahead since.")
			continue
		case d.Protocol == netrecord.HTTP:
			host(reached, d).Requests++
		case d.Protocol != netrecord.DNS:
			h := host(reached, d)
			h.Connections, h.BytesSent, h.BytesReceived = h.Connections+1, h.BytesSent+d.BytesSent, h.BytesReceived+d.BytesReceived
		}
		for _, name := range d.Secrets {
			key := name + " " + d.Host
			if uses[key] = cmp.Or(uses[key], &audit.SecretUse{Name: name, Host: d.Host}); d.Verdict == netrecord.Withheld {
				uses[key].Withheld++
			} else {
				uses[key].Requests++
			}
		}
	}
	listSorted(l, &l.HostsReached, "hosts reached", reached)
	listSorted(l, &l.HostsNotReached, "hosts not reached", missed)
	listSorted(l, &l.SecretsUsed, "secrets used", uses)
	return &l.Receipt
}

func listSorted[T any](l *life, list *[]T, what string, items map[string]T) {
	for _, key := range slices.Sorted(maps.Keys(items)) {
		if l.room(what, len(*list), "") {
			*list = append(*list, items[key])
		}
	}
}
