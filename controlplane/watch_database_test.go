package controlplane

import (
	"math"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane/db"
)

// In a small fleet the rounds would hide a node that was not rung.
func TestOnlyTheNodesThatAChangeConcernsAreRung(t *testing.T) {
	ctx, p, ok := t.Context(), openPlane(t), failer(t)
	// Each of a, b and c is an org, a node, and the sandbox of one on the other.
	ok(p.pool.Exec(ctx, `INSERT INTO orgs (id, name) SELECT x, x FROM unnest('{a,b,c}'::text[]) x;
		INSERT INTO nodes (name, address) SELECT id, '' FROM orgs WHERE id = name;
		INSERT INTO projects (org_id, name) SELECT name, 'default' FROM nodes;
		INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, scopes)
			SELECT name, name, 'default', 'key', operator_id, '', '', name::bytea, '{}' FROM nodes, installation;
		INSERT INTO sandboxes (id, org_id, project, created_by, node, state, template, template_digest, runtime, tier, vcpu, memory_mib, disk_mib, metadata, request_digest, expires_at)
			SELECT name, name, 'default', name, name, 'running', '', '', 'kernel', 'kernel', 1, 1, 1, '{}', '', 'infinity' FROM nodes`))
	w, watchers := &watch{Plane: p}, map[string]*watcher{}
	for _, name := range []string{"a", "b", "c"} {
		b := make(bell, 1)
		watchers[name] = &watcher{rules: b, suspensions: b}
	}
	w.watchers.Store(&watchers)
	rings := func(look func() error, after, want string) {
		t.Helper()
		ok(p.pool.Exec(ctx, after))
		ok(nil, look())
		var rung []string
		for name, n := range watchers {
			if len(n.rules) > 0 {
				<-n.rules
				rung = append(rung, name)
			}
		}
		if slices.Sort(rung); strings.Join(rung, "") != want {
			t.Fatalf("after %q, %q were rung, and not %q", after, rung, want)
		}
	}

	changes := ruleChanges{seen: db.ListRuleChangesParams{Next: math.MaxInt64}}
	rules := func() error { return w.noteRuleChanges(ctx, &changes) }
	const change, nothing = "UPDATE sandboxes SET network_version = network_version + 1 WHERE id = ", "SELECT"
	rings(rules, nothing, "")
	slow, err := p.pool.Begin(ctx)
	ok(nil, err)
	defer func() { _ = slow.Rollback(ctx) }()
	ok(slow.Exec(ctx, change+"'a'"))
	rings(rules, change+"'b'", "b")
	rings(rules, nothing, "")
	ok(nil, slow.Commit(ctx))
	rings(rules, nothing, "a")
	rings(rules, "UPDATE orgs SET name = 'renamed' WHERE id = 'c'", "")
	rings(rules, "UPDATE orgs SET plan = 'pro', policy_epoch = policy_epoch + 1 WHERE id = 'c'", "c")
	for look := 1; look < 30; look++ {
		rings(rules, nothing, map[bool]string{true: "c"}[slices.Contains(echoes, look)])
	}

	suspended := map[string]int64{}
	suspensions := func() error { return w.noteSuspensions(ctx, &suspended) }
	rings(suspensions, nothing, "")
	rings(suspensions, "INSERT INTO suspensions (id, org_id, kind, reason) VALUES ('s', 'a', 'operator', '')", "a")
	rings(suspensions, nothing, "")
	rings(suspensions, "UPDATE sandboxes SET node = 'b' WHERE id = 'a'", "ab")
	rings(suspensions, "UPDATE suspensions SET lifted_at = now()", "b")
}
