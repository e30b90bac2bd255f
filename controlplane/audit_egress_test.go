package controlplane

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/trail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
)

func TestASpoolGoesIntoTheChainOnce(t *testing.T) {
	ctx, p, ok := t.Context(), openPlane(t), failer(t)
	who, _, err := p.Operator(ctx)
	ok(nil, err)
	ok(p.pool.Exec(ctx, `INSERT INTO nodes (name, address) VALUES ('a', ''), ('b', ''), ('c', '');
		INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest) SELECT 'k', org_id, 'default', 'token', operator_id, '', '', '' FROM installation;
		INSERT INTO sandboxes (id, org_id, project, created_by, node, state, template, template_digest, runtime, tier, vcpu, memory_mib, disk_mib,
			metadata, request_digest, expires_at, lineage, parent_id)
		SELECT 's', org_id, 'default', 'k', 'a', 'running', '', '', '', '', 1, 1, 1, '{}', '', now(), '{person:p,key:k}', 'parent' FROM installation`))

	seen := int64(0)
	store := func(why, node, want string, records ...netrecord.Record) (last trail.Entry) {
		t.Helper()
		ok(nil, p.storeConnections(ctx, node, records))
		ok(nil, p.trail.Flush(ctx, who.orgID))
		var got []string
		for e, err := range p.trail.Scan(ctx, who.orgID, trail.Filter{After: seen}) {
			if ok(nil, err); e.Actor.Kind == "sandbox" {
				got, last = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Action, e.Outcome, e.Tier, e.ApprovalID)), " ")), e
			}
			seen = e.Seq
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", why, got, want)
		}
		return last
	}
	began := netrecord.Record{
		ID: "1", Revision: 1, SandboxID: "s", StartedAt: time.Unix(1e9, 500), Protocol: netrecord.HTTP, Host: "a.test", Verdict: netrecord.Allowed,
		Secrets: []string{"KEY"}, Tier: "approval_required", Actions: []policy.Action{{Name: policy.GitPush, Attributes: map[string]any{"repository": "\x00"}}},
	}
	ended := began
	ended.Revision, ended.EndedAt, ended.ApprovalID, ended.BytesSent = 2, began.StartedAt.Add(time.Second), "yes", 7
	store("from a node that never had it", "c", "", began)
	actor := store("as it begins", "a", "git.push approval_required, secret.use", began).Actor
	if fmt.Sprint(actor) != "sandbox:s" || fmt.Sprint(actor.Type, actor.Delegation) != "agent[person:p key:k sandbox:parent sandbox:s]" {
		t.Errorf("the actor is %#v", actor)
	}
	store("again", "a", "", began)
	ok(p.pool.Exec(ctx, `UPDATE sandboxes SET node = 'b'; UPDATE sandboxes SET state = 'terminated', end_reason = 'lost', ended_at = now()`))
	store("its end, after the sandbox has moved and ended", "a", "git.push ok approval_required yes, secret.use ok", ended)
	store("again", "a", "", ended)
	ok(p.pool.Exec(ctx, `DELETE FROM connections`))
	store("its beginning, once the list has forgotten it", "a", "", began)
	store("and its end", "a", "", ended)
	var sent int
	if ok(nil, p.pool.QueryRow(ctx, `SELECT bytes_sent FROM traffic`).Scan(&sent)); sent != 7 {
		t.Errorf("it sent %d bytes", sent)
	}

	query := netrecord.Record{ID: "2", Revision: 1, SandboxID: "s", StartedAt: time.Now().Add(time.Hour), EndedAt: time.Now(), Protocol: netrecord.DNS, Verdict: netrecord.Allowed}
	store("an older node's query", "b", "egress.dns, egress.dns ok", query)
	query.Revision, query.Verdict = 2, netrecord.Failed
	store("its amended verdict", "b", "egress.dns failed", query)
	page, _, err := p.trail.Search(ctx, who.orgID, trail.Filter{Action: "egress.*", Until: time.Now().Add(time.Second)}, "", nil, 10)
	if ok(nil, err); len(page) != 1 || !audit.Intact(page[0].Record) || !strings.Contains(string(page[0].Outcome), `"outcome":"failed"`) {
		t.Errorf("a search finds %v", page)
	}
}
