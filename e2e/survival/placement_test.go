package survival

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// addGVisorNode adds node "two", and waits until both replicas would use it.
func (c *cluster) addGVisorNode(flags ...string) *Process {
	address := FreeAddress()
	c.admin(append([]string{"add-node", "--keys", c.path("keys.json"), "two", address, c.path("two.pem")}, flags...)...)
	node := c.run("listening", "node", "--identity", c.path("two.pem"), "--data-dir", c.path("two"), "--listen", address,
		"--runtime", "gvisor", "--pool-size", "1", "--halt-on-exit")
	c.t.Cleanup(func() { OK(c.t, node.Stop()) })
	for _, client := range c.clients {
		Eventually(c.t, "the node is known", func() bool {
			kinds := Must(client.Placement(c.t.Context())).NodeKinds
			return len(kinds) > 0 && kinds[0].Tier == "gvisor"
		})
	}
	return node
}

func (c *cluster) setNode(name string, flags ...string) (string, error) {
	return c.tryAdmin(append([]string{"set-node", "--keys", c.path("keys.json"), name}, flags...)...)
}

// runtimeOf creates a sandbox, and returns the runtime that answers in it.
func runtimeOf(t *testing.T, client *hutch.Client, options hutch.Options) string {
	t.Helper()
	sb, err := client.Create(t.Context(), options)
	OK(t, err)
	runtime := Must(sb.Info(t.Context())).Runtime
	Equal(t, "it is under gVisor", Sh(t, sb, "dmesg 2>&1 | grep -c 'Starting gVisor' || true") == "1", runtime == "gvisor")
	OK(t, sb.Terminate(t.Context()))
	return runtime
}

func TestTheHighestFloorWins(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	node := c.addGVisorNode("--label", "zone=b", "--label", "gpu=none")
	client, owner := c.clients[0], c.client(c.urls[0], c.token)
	Must(c.setNode("one", "--label", "zone=a"))
	onKernel := hutch.Options{MinTier: "kernel", NodeLabels: map[string]string{"zone": "a"}}
	Eventually(t, "the label is known", func() bool { return Must(client.Placement(t.Context())).NodeKinds[1].Labels["zone"] == "a" })
	Equal(t, "by label", runtimeOf(t, client, onKernel)+" "+runtimeOf(t, client, hutch.Options{NodeLabels: map[string]string{"zone": "b"}}), "kernel gvisor")
	Equal(t, "by the request's floor", runtimeOf(t, client, hutch.Options{MinTier: "gvisor"}), "gvisor")
	Contains(t, Refused(t, Err(client.Create(t.Context(), hutch.Options{MinTier: "pvm"})), "tier_unavailable").Text(), "pvm", "the request", `"gvisor"`, "lower min_tier")
	Contains(t, Refused(t, Err(client.Create(t.Context(), hutch.Options{NodeLabels: map[string]string{"zone": "a", "gpu": "none"}})), "labels_unavailable").Text(),
		"gpu=none zone=a")

	key, _ := c.signUp("other@example.com")
	for template, setBy := range map[string]string{"": "set by the org", "base": "set by the template base"} {
		Must(owner.SetMinTier(t.Context(), template, "gvisor"))
		Equal(t, "a request can't lower it", runtimeOf(t, client, hutch.Options{MinTier: "kernel"}), "gvisor")
		Refused(t, Err(client.Create(t.Context(), onKernel)), "labels_unavailable")
		Must(owner.SetMinTier(t.Context(), template, "hardware-kvm"))
		time.Sleep(time.Second) // The promise, for the other replica.
		Contains(t, Refused(t, Err(c.clients[1].Create(t.Context(), hutch.Options{MinTier: "gvisor"})), "tier_unavailable").Text(), setBy, "An owner or an admin")
		Equal(t, "another org", runtimeOf(t, c.client(c.urls[0], key), onKernel), "kernel")
		Must(owner.SetMinTier(t.Context(), template, ""))
		Equal(t, "without the floor", runtimeOf(t, client, onKernel), "kernel")
	}

	OK(t, node.Stop())
	for range 3 {
		Equal(t, "while the only such node is down", Refused(t, Err(client.Create(t.Context(), hutch.Options{MinTier: "gvisor"})), "node_unavailable").Retryable, true)
	}
	Must(c.setNode("two", "--unlabel", "gpu"))
	Contains(t, strings.Join(strings.Fields(c.admin("ls-nodes", "--keys", c.path("keys.json"))), " "),
		"one "+c.nodeAddress+" kernel kernel 0 - - up ", " zone=a two", "(no answer) - 0 - - ", " zone=b")
}

// watchClaims returns whether a node has written a claim, however briefly, for any box that it now has.
func watchClaims(t *testing.T, dir string) func() bool {
	fd := Must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	t.Cleanup(func() { unix.Close(fd) })
	for _, box := range Must(filepath.Glob(dir + "/boxes/*")) {
		Must(unix.InotifyAddWatch(fd, box, unix.IN_CREATE))
	}
	return func() bool {
		events := make([]byte, 1<<16)
		n, _ := unix.Read(fd, events)
		return bytes.Contains(events[:max(n, 0)], []byte("claim.json"))
	}
}

func TestDedicatedNodes(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	node := c.addGVisorNode()
	key, _ := c.signUp("other@example.com")
	ours, theirs := c.clients[0], c.client(c.urls[0], key)
	org := Must(ours.WhoAmI(t.Context())).OrgId
	refused := func(want, name string, flags ...string) {
		t.Helper()
		out, err := c.setNode(name, flags...)
		Equal(t, "failed", err != nil, true)
		Contains(t, out, want)
	}
	refused(`no org "nobody"`, "two", "--dedicate", "nobody")
	refused("needs an org's id", "two", "--dedicate", " ")
	refused(`no node "three"`, "three", "--dedicate", org)
	for i := range 16 {
		Must(c.setNode("two", "--label", fmt.Sprint("k", i, "=v")))
	}
	refused("can have 16 labels", "two", "--label", "more=v")
	refused("is no node label", "two", "--label", "a b=c")

	inTheWay := Create(t, theirs, hutch.Options{MinTier: "gvisor"})
	refused("still runs sandboxes of other orgs", "two", "--dedicate", org)
	OK(t, inTheWay.Terminate(t.Context()))
	Must(c.setNode("one", "--label", "old=yes"))
	Eventually(t, "the label is known", func() bool { return len(Must(ours.Placement(t.Context())).NodeKinds[1].Labels) == 1 })
	earlier := Create(t, ours, hutch.Options{NodeLabels: map[string]string{"old": "yes"}})
	claimed := watchClaims(t, c.path("node"))
	Contains(t, Must(c.setNode("two", "--dedicate", org)), "shared nodes (1)")

	// At once, while the replicas still take the node for a shared one.
	env := map[string]string{"SECRET": "not for that node"}
	Refused(t, Err(theirs.Create(t.Context(), hutch.Options{MinTier: "gvisor"})), "tier_unavailable")
	Refused(t, Err(c.clients[1].Create(t.Context(), hutch.Options{NodeLabels: map[string]string{"old": "yes"}, Env: env})), "labels_unavailable")
	Equal(t, "the shared node has made a claim", claimed(), false)
	for range 3 {
		Equal(t, "each org's node", runtimeOf(t, ours, hutch.Options{})+" "+runtimeOf(t, theirs, hutch.Options{}), "gvisor kernel")
	}
	Equal(t, "it has for the other org", claimed(), true)
	Equal(t, "what each is shown", fmt.Sprint(Must(ours.Placement(t.Context())).Dedicated, Must(theirs.Placement(t.Context())).Dedicated,
		len(Must(theirs.Placement(t.Context())).NodeKinds)), "true false 1")
	Equal(t, "an earlier sandbox", Sh(t, earlier, "echo stays"), "stays")

	mine := Create(t, ours, hutch.Options{})
	refused("still runs sandboxes of the org", "two", "--share")
	OK(t, node.Stop())
	OK(t, mine.Terminate(t.Context())) // It stays terminating, and must not hold the org to a dead node.
	Eventually(t, "the node is missed", func() bool { return len(Must(ours.Placement(t.Context())).NodeKinds) == 0 })
	Contains(t, Refused(t, Err(ours.Create(t.Context(), hutch.Options{})), "node_unavailable").Cause, "dedicated")
	Must(c.setNode("two", "--share"))
	Eventually(t, "the org is let go", func() bool { return !Must(ours.Placement(t.Context())).Dedicated })
	Equal(t, "afterwards", runtimeOf(t, ours, hutch.Options{}), "kernel")
}

// Of a create and a dedication whose transactions overlap, the later fails, whichever that is.
func TestADedicationAndACreateCannotBothWin(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	key, _ := c.signUp("other@example.com")
	other := Must(c.client(c.urls[0], key).WhoAmI(t.Context())).OrgId
	sb := Must(c.clients[0].Create(t.Context(), hutch.Options{}))
	OK(t, sb.Terminate(t.Context()))
	connect := func() *pgx.Conn {
		conn := Must(pgx.Connect(t.Context(), strings.TrimPrefix(c.env[0], "HUTCH_DATABASE_URL=")))
		t.Cleanup(func() { conn.Close(t.Context()) })
		return conn
	}
	first, second, watcher := connect(), connect(), connect()
	dedicate := fmt.Sprintf(`UPDATE nodes SET org_id = '%s'`, other)
	const create = `INSERT INTO sandboxes SELECT (jsonb_populate_record(s, '{"id": "raced", "idempotency_key": null, "state": "running", "end_reason": "", "ended_at": null}')).*
		FROM sandboxes s WHERE id <> 'raced'`
	for _, order := range [][2]string{{dedicate, create}, {create, dedicate}} {
		tx := Must(first.Begin(t.Context()))
		Must(tx.Exec(t.Context(), order[0]))
		var later sync.WaitGroup
		later.Go(func() { Contains(t, fmt.Sprint(Err(second.Exec(t.Context(), order[1]))), "node one") })
		Eventually(t, "the later waits", func() bool {
			var waits bool
			OK(t, watcher.QueryRow(t.Context(), `SELECT cardinality(pg_blocking_pids($1)) > 0`, second.PgConn().PID()).Scan(&waits))
			return waits
		})
		OK(t, tx.Commit(t.Context()))
		later.Wait()
		Must(first.Exec(t.Context(), `DELETE FROM sandboxes WHERE id = 'raced'; UPDATE nodes SET org_id = NULL`))
	}
}
