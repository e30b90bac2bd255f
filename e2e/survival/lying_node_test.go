package survival

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	newids "hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutch "hutch.dev/hutch/sdk/go"
)

// Each lie is about another node's sandbox, or is something that no node can have seen. The same is then said honestly.
func TestALyingNode(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()
	liar, honest := c.standIn("liar", "127.0.0.1"), c.standIn("honest", "127.0.0.1")
	key, token := c.signUp("victim@example.com")
	victim := c.client(c.urls[0], key)
	lend := func(value string) hutch.Options {
		return hutch.Options{Secrets: []hutch.Loan{hutch.Inline("KEY", value, &hutch.SecretPolicy{Mode: "delivered"})}}
	}
	own, theirs := c.createOn(c.clients[0], "liar", lend("its own")), c.createOn(victim, "honest", lend("the victim's"))
	for _, owner := range []*hutch.Client{c.operator, c.client(c.urls[0], token)} {
		Must(owner.ApplyPolicy(ctx, hutch.OrgLevel, "version: 1\nrules: [{name: ask, action: egress.http, hosts: [true.example], tier: approval_required}, {name: run, action: process.exec, tier: approval_required}]"))
	}
	Must(theirs.Snapshot(ctx, "kept", hutch.SnapshotOptions{}))
	scope := valueOf[string](c, "scope FROM snapshots WHERE name = 'kept'")

	flow := func(sandbox, host string, change func(*netrecord.Record)) []byte {
		r := netrecord.Record{ID: newids.New(), SandboxID: sandbox, StartedAt: time.Now(), EndedAt: time.Now(), Protocol: netrecord.TCP, Host: host, Verdict: netrecord.Allowed}
		if change != nil {
			change(&r)
		}
		return r.Line()
	}
	petition := func(id, sandbox, action string) *nodev1.Petition {
		actions := []policy.Action{{Name: action, Attributes: map[string]any{"host": "true.example"}}}
		return &nodev1.Petition{Id: id, SandboxId: sandbox, Summary: id, Digest: []byte(id), Actions: Must(json.Marshal(actions))}
	}
	about := func(s *standIn, id, host string) {
		s.versions[id], s.questions = 0, append(s.questions, &nodev1.Question{SandboxId: id, Id: id, Method: "GET", Target: "/self"})
		s.petitions, s.spool = append(s.petitions, petition(id, id, policy.EgressHTTP)), append(s.spool, flow(id, host, nil)...)
		s.usage = append(s.usage, &nodev1.UsageWindow{SandboxId: id, StartUnixMs: time.Now().UnixMilli(), RunningMs: 7})
	}
	liar.set(func() {
		about(liar, theirs.ID, "forged.example")
		about(liar, own.ID, "true.example")
		liar.status.Sandboxes[theirs.ID] = &nodev1.SandboxStatus{Idle: true, Restarts: 9, AgeSeconds: 100}
		liar.status.Pooled = map[string]int32{scope: 50}
		liar.petitions = append(liar.petitions, petition("command", own.ID, policy.Exec))
		liar.spool = slices.Concat(liar.spool,
			flow(own.ID, "action.example", func(r *netrecord.Record) { r.Actions = []policy.Action{{Name: "member.remove"}} }),
			flow(own.ID, "bytes.example", func(r *netrecord.Record) { r.BytesSent = -1 << 40 }))
		for i := range int64(100) {
			liar.usage = append(liar.usage, &nodev1.UsageWindow{SandboxId: own.ID, StartUnixMs: time.Now().Truncate(time.Hour).UnixMilli() + i, RunningMs: 3600_000},
				&nodev1.UsageWindow{SandboxId: own.ID, StartUnixMs: time.Now().AddDate(0, 0, -2-int(i)).UnixMilli(), RunningMs: 3600_000})
		}
	})
	hosts := func(sb *hutch.Sandbox) []string {
		return valueOf[[]string](c, "array(SELECT host FROM connections WHERE sandbox_id = $1)", sb.ID)
	}
	billed := func(sb *hutch.Sandbox) int64 {
		return valueOf[int64](c, "coalesce(sum(running_ms), 0)::bigint FROM usage_windows WHERE sandbox_id = $1", sb.ID)
	}
	believed := func(s *standIn, sb *hutch.Sandbox) {
		t.Helper()
		Eventually(t, "a node is believed about its own", func() bool {
			return s.count("bundle", sb.ID) > 2 && s.count("answer", sb.ID) > 1 && s.count("verdict", sb.ID, "VERDICT_PENDING") > 1 && s.count("rooms") > 1 &&
				len(hosts(sb)) > 0 && billed(sb) > 0
		})
	}
	believed(liar, own)
	Eventually(t, "the liar is told to destroy what isn't its own", func() bool { return liar.count("destroy", theirs.ID) > 0 && liar.count("verdict command") > 0 })
	for _, told := range [][]string{{"bundle", theirs.ID}, {"secret", "the victim's"}, {"answer", theirs.ID}, {"verdict", theirs.ID}, {"room", scope}, {"verdict command VERDICT_PENDING"}} {
		Equal(t, "how often the liar has heard "+told[0], liar.count(told...), 0)
	}
	info := Must(theirs.Info(ctx))
	Equal(t, "the victim's sandbox", []any{info.State, info.Restarts, hosts(theirs), billed(theirs), honest.count("destroy")}, []any{"running", int32(0), []string{}, int64(0), 0})
	Equal(t, "the approvals", valueOf[[]string](c, "array(SELECT action || ' ' || sandbox_id FROM approvals)"), []string{"egress.http " + own.ID})
	Equal(t, "the connections of its own", hosts(own), []string{"true.example"})
	// Its life and a minute, in each of the two hours that the test may touch.
	Equal(t, "billed beyond its life", billed(own) > 2*(time.Since(Must(own.Info(ctx)).CreatedAt.AsTime())+time.Minute).Milliseconds(), false)

	honest.set(func() {
		about(honest, theirs.ID, "true.example")
		honest.status.Pooled = map[string]int32{scope: 2}
	})
	believed(honest, theirs)
	Equal(t, "what the honest node has heard", []bool{honest.count("secret", "the victim's") > 1, honest.count("room", scope) > 0}, []bool{true, true})
	Equal(t, "the boxes in the victim's pools", Must(victim.Quota(ctx)).Pooled, 2)
}

func TestANodeCantRaiseItsTier(t *testing.T) {
	Slow(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()
	s := c.newStandIn("127.0.0.1")
	s.status.Runtime, s.status.Tier = "firecracker", "hardware-kvm"
	OK(t, s.join(c.door(0), c.joinToken("gvisor", hutch.JoinOptions{Labels: map[string]string{"is": "proud"}}), "proud"))
	s.serve(t)
	for _, client := range c.clients {
		Equal(t, "the tier", Must(c.createOn(client, "proud", hutch.Options{}).Info(ctx)).Tier, "gvisor")
		Contains(t, Refused(t, Err(client.Create(ctx, hutch.Options{MinTier: "pvm"})), "tier_unavailable").Text(), `"gvisor"`)
	}
	Equal(t, "creates that name the tier as the node checks it", s.count("tier hardware-kvm"), 2)

	c.admin("set-node", "--keys", c.path("keys.json"), "proud", "--max-tier", "hardware-kvm")
	Equal(t, "the tier once it is allowed", Must(c.createOn(c.clients[1], "proud", hutch.Options{MinTier: "pvm"}).Info(ctx)).Tier, "hardware-kvm")
	Eventually(t, "the node is told", func() bool { return s.keeper.Identity().Claims().MaxTier == "hardware-kvm" })
}

func TestANodeCantSteerAReplicaOrFillTheStore(t *testing.T) {
	Slow(t)
	parallel(t)
	c, ctx := newBareCluster(t), t.Context()

	// Sandboxes are kept from nodes' addresses. One that a node only claims must not be among them.
	absent := c.newStandIn("127.0.0.9")
	OK(t, absent.join(c.door(0), c.joinToken("kernel", hutch.JoinOptions{}), "absent"))
	s := c.standIn("liar", "127.0.0.8")
	s.await(t, 4, "address 127.0.0.8")
	Equal(t, "mentions of an address at which no node has answered", s.count("address 127.0.0.9"), 0)
	absent.serve(t)
	s.await(t, 1, "address 127.0.0.9")

	sb := c.createOn(c.clients[0], "liar", hutch.Options{MemoryMiB: 64, DiskMiB: 64})
	Must(sb.Snapshot(ctx, "small", hutch.SnapshotOptions{}))
	s.set(func() { s.snapshotMiB = 1 << 20 })
	Contains(t, Refused(t, Err(sb.Snapshot(ctx, "endless", hutch.SnapshotOptions{})), "save_failed").Text(), "larger")
	s.set(func() { s.snapshotMiB = 1 })

	// A paused sandbox is still listed under its last node, which has no more say.
	other := c.createOn(c.clients[0], "liar", hutch.Options{})
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	s.set(func() {
		s.questions = []*nodev1.Question{{SandboxId: sb.ID, Id: "1", Method: "GET", Target: "/self"}, {SandboxId: other.ID, Id: "2", Method: "GET", Target: "/self"}}
	})
	s.await(t, 3, "answer", other.ID)
	Equal(t, "answers about the paused one", s.count("answer", sb.ID), 0)

	var visits atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer elsewhere.Close()
	s.set(func() { s.redirect = elsewhere.URL })
	s.await(t, 6, "calls /hutch.node.v1.NodeService/GetStatus")
	Equal(t, "redirects that a replica has followed", visits.Load(), 0)
	ordinary := &http.Client{Transport: &http.Transport{
		TLSClientConfig: c.authority().Replica(time.Hour).ClientConfig("liar"), DisableKeepAlives: true,
	}}
	Must(ordinary.Get("https://" + s.listener.Addr().String())).Body.Close()
	Equal(t, "those that an ordinary client follows", visits.Load(), 1)
}
