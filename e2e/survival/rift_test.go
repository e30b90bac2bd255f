package survival

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/keyring"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// wire stands between the replicas and a node. While it is cut it is a black hole, and afterwards all that it has held arrives late.
type wire struct {
	net.Listener
	changed *sync.Cond
	isCut   bool
	// deafTo is a process for which it is cut, if it is not zero.
	deafTo int
	conns  []net.Conn
}

func newWire(t *testing.T, to string) *wire {
	w := &wire{Listener: Must(net.Listen("tcp", "127.0.0.1:0")), changed: sync.NewCond(&sync.Mutex{})}
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for near, err := w.Accept(); err == nil; near, err = w.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			w.set(func() { w.conns = append(w.conns, near, far) })
			madeBy := sync.OnceValue(func() bool { return ownsSocket(w.deafTo, near.RemoteAddr()) })
			carrying.Go(func() { w.carry(near, far, madeBy) })
			carrying.Go(func() { w.carry(far, near, madeBy) })
		}
	})
	t.Cleanup(func() {
		w.Close()
		accepting.Wait()
		w.heal()
		for _, conn := range w.conns {
			conn.Close()
		}
		carrying.Wait()
	})
	return w
}

func (w *wire) carry(from, to net.Conn, ofDeaf func() bool) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		size, err := from.Read(buf)
		w.changed.L.Lock()
		for w.isCut || w.deafTo != 0 && ofDeaf() {
			w.changed.Wait()
		}
		w.changed.L.Unlock()
		if _, failure := to.Write(buf[:size]); err != nil || failure != nil {
			return
		}
	}
}

func (w *wire) set(change func()) {
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	change()
	w.changed.Broadcast()
}

func (w *wire) cut()  { w.set(func() { w.isCut = true }) }
func (w *wire) heal() { w.set(func() { w.isCut, w.deafTo = false, 0 }) }

// ownsSocket reports whether a process has the TCP socket with that address of its own.
func ownsSocket(pid int, local net.Addr) bool {
	fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for line := range strings.Lines(string(Must(os.ReadFile("/proc/self/net/tcp")))) {
		f := strings.Fields(line)
		if f[1] == fmt.Sprintf("0100007F:%04X", local.(*net.TCPAddr).Port) && slices.ContainsFunc(fds, func(fd string) bool {
			target, _ := os.Readlink(fd)
			return target == "socket:["+f[9]+"]"
		}) {
			return true
		}
	}
	return false
}

// rift is two replicas that give a node up within seconds, and nodes that can be cut off from them.
type rift struct {
	*cluster
	database *postgres.Server
	key      string
	api      *hutch.Client
}

// silence is the replicas' --lost-after.
var silence = testhost.Slow(4 * time.Second)

func newRift(t *testing.T, flags ...string) *rift {
	r := &rift{cluster: &cluster{t: t, dir: tempDir(t)}}
	t.Cleanup(func() {
		for _, log := range Must(filepath.Glob(r.path("*.log"))) {
			if text := Must(os.ReadFile(log)); t.Failed() {
				t.Logf("%s", text[max(0, len(text)-3000):])
			}
		}
	})
	r.startDatabase()
	t.Cleanup(func() { OK(t, r.database.Stop()) })
	r.ownerURL = r.database.URL
	r.env = []string{"HUTCH_DATABASE_URL=" + r.database.AppURL, "HUTCH_DATABASE_OWNER_URL=" + r.ownerURL}
	r.admin("migrate")
	r.env = r.env[:1]
	r.admin("create-keys", r.path("keys.json"))
	for i := range r.replicas {
		r.replicas[i], r.urls[i] = r.serve(append([]string{"--min-tier", "kernel", "--store", r.path("store"), "--lost-after", silence.String()}, flags...)...)
	}
	OK(t, r.replicas[0].AwaitOutput("token="))
	r.key, r.token, r.browser = SignUp(t, r.urls[1], "operator@example.com", FindSecret("setup", r.replicas[0].Output()))
	r.clients = [2]*hutch.Client{r.client(r.urls[0], r.key), r.client(r.urls[1], r.key)}
	r.api = r.clients[0]
	return r
}

func (r *rift) startDatabase() { r.database = Must(postgres.Start(r.t.Context(), r.path("postgres"))) }

// farNode is a node behind a wire.
type farNode struct {
	*Process
	*wire
	r             *rift
	name, address string
	lease         time.Duration
}

func (r *rift) addNode(name string, lease time.Duration) *farNode {
	n := &farNode{r: r, name: name, address: FreeAddress(), lease: lease}
	n.wire = newWire(r.t, n.address)
	r.admin("add-node", "--keys", r.path("keys.json"), name, n.Addr().String(), r.path(name+".pem"))
	n.start()
	r.t.Cleanup(func() { OK(r.t, n.Stop()) })
	return n
}

func (n *farNode) start() {
	n.Process = n.r.run("listening", append([]string{
		"node", "--identity", n.r.path(n.name + ".pem"), "--data-dir", n.r.path(n.name), "--listen", n.address, "--runtime", testhost.Runtime(),
		"--lease", n.lease.String(), "--halt-on-exit", "--pool-size", "0",
	}, outside.Flags()...)...)
}

// has reports whether it has any copy of a sandbox.
func (n *farNode) has(sb *hutch.Sandbox) bool {
	return slices.ContainsFunc(Must(filepath.Glob(n.r.path(n.name+"/boxes/*/claim.json"))), func(path string) bool {
		claim, _ := os.ReadFile(path)
		return bytes.Contains(claim, []byte(sb.ID))
	})
}

// direct reaches it past its wire, as a replica would that has stood still since it read the database.
func (n *farNode) direct() *http.Client {
	identity := Must(Must(keyring.Load(n.r.path("keys.json"))).Authority.IssueControlPlane())
	return &http.Client{Transport: &http.Transport{TLSClientConfig: identity.ClientConfig(n.name), DisableKeepAlives: true}}
}

// takesCalls reports whether it passes a direct call on to a sandbox's agent.
func (n *farNode) takesCalls(sb *hutch.Sandbox) bool {
	res := Must(n.direct().Post("https://"+n.address+"/guest/"+sb.ID, "", guestproto.Encode(&guestproto.Request{Op: guestproto.OpProcesses}, nil)))
	defer res.Body.Close()
	return res.StatusCode == http.StatusOK
}

// ask returns the one value that a statement finds, as text.
func (r *rift) ask(sql string, args ...any) (value string) {
	r.t.Helper()
	conn := Must(pgx.Connect(r.t.Context(), r.ownerURL))
	defer conn.Close(context.Background())
	OK(r.t, conn.QueryRow(r.t.Context(), "WITH found (value) AS ("+sql+") SELECT coalesce((SELECT value::text FROM found), '')", args...).Scan(&value))
	return value
}

// patiently repeats a call that fails while a node is new, or seems lost on a busy machine.
func patiently[T any](t *testing.T, call func() (T, error)) (result T) {
	t.Helper()
	var err error
	Eventually(t, "the node answers", func() bool {
		result, err = call()
		return !slices.Contains([]string{"node_unavailable", "sandbox_lost", "sandbox_unreachable", "lease_holds"}, hutch.Code(err))
	})
	OK(t, err)
	return result
}

func (r *rift) create(o hutch.Options) *hutch.Sandbox {
	r.t.Helper()
	o.MemoryMiB, o.DiskMiB = small.MemoryMiB, small.DiskMiB
	return patiently(r.t, func() (*hutch.Sandbox, error) { return r.api.Create(r.t.Context(), o) })
}

func (r *rift) sh(sb *hutch.Sandbox, script string) string {
	r.t.Helper()
	res := patiently(r.t, func() (*hutch.Result, error) { return sb.Exec(r.t.Context(), hutch.Shell(script)) })
	return strings.TrimSpace(string(res.Stdout) + string(res.Stderr))
}

func (r *rift) info(sb *hutch.Sandbox) *hutch.Info { return Must(sb.Info(r.t.Context())) }

// until returns the sandbox as it is once it meets a condition.
func (r *rift) until(sb *hutch.Sandbox, what string, is func(*hutch.Info) bool) (info *hutch.Info) {
	r.t.Helper()
	Eventually(r.t, what, func() bool {
		time.Sleep(50 * time.Millisecond)
		info = r.info(sb)
		return is(info)
	})
	return info
}

func (r *rift) awaitLoss(sb *hutch.Sandbox) *hutch.Loss {
	r.t.Helper()
	return r.until(sb, "it is lost", func(s *hutch.Info) bool { return s.Loss != nil }).Loss
}

// checkpointNow spares the test the wait for the next turn. It returns once that has been tried.
func (r *rift) checkpointNow(sb *hutch.Sandbox, done func(before, now *hutch.Info) bool) *hutch.Info {
	r.t.Helper()
	before := r.info(sb)
	r.ask("UPDATE checkpoint_timers SET due_at = now() WHERE sandbox_id = $1 RETURNING 1", sb.ID)
	return r.until(sb, "it has had its turn", func(now *hutch.Info) bool { return done(before, now) })
}

func checkpointed(before, now *hutch.Info) bool {
	return now.CheckpointAt.AsTime().After(before.CheckpointAt.AsTime())
}

// records returns the lines of the audit trail with that action, once there is one.
func (r *rift) records(action, sandbox string) []string {
	r.t.Helper()
	var lines strings.Builder
	Eventually(r.t, action+" is on record", func() bool {
		OK(r.t, r.client(r.urls[1], r.token).ExportAudit(r.t.Context(), hutch.AuditFilter{Action: action, Sandbox: sandbox}, "jsonl", &lines))
		return lines.Len() > 0
	})
	return slices.Collect(strings.Lines(lines.String()))
}

func (r *rift) cli(args ...string) string {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env = []string{"HUTCH_URL=" + r.urls[1], "HUTCH_API_KEY=" + r.key, "HOME=" + r.dir}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

// chatter has a sandbox use a brokered secret over and over, for as long as its processes live. The function counts the requests that have come with the value.
func (r *rift) chatter(o hutch.Options) (*hutch.Sandbox, func() int) {
	value := "the secret of " + r.t.Name()
	o.Network, o.Secrets = hutch.Allow("api.test"), []hutch.Loan{hutch.Inline("KEY", value, hutch.Hosts("api.test"))}
	sb := r.create(o)
	r.sh(sb, `while :; do curl -sf -m 5 -H "Authorization: $KEY" https://api.test/; echo >>/dev/shm/tries; sleep .2; done >/dev/null 2>&1 &`)
	count := func() int { return len(outside.Seen(value)) }
	Eventually(r.t, "it reaches its host", func() bool { return count() > 0 })
	return sb, count
}
