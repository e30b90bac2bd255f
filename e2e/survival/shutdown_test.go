package survival

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var prober = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// probe returns a status of zero if nothing answers.
func probe(url string) (status int, body string) {
	res, err := prober.Get(url)
	if err != nil {
		return 0, ""
	}
	return res.StatusCode, Page(res, nil)
}

func answers(url string, want int) func() bool {
	return func() bool {
		status, _ := probe(url)
		return status == want
	}
}

// balance gives each connection to the next of the addresses that is ready, and repeats nothing.
func balance(t *testing.T, addresses ...string) (url string) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	var joins sync.WaitGroup
	t.Cleanup(func() { listener.Close(); joins.Wait() })
	join := func(client net.Conn, first int) {
		defer client.Close()
		for i := range addresses {
			address := addresses[(first+i)%len(addresses)]
			if !answers("http://"+address+"/readyz", http.StatusOK)() {
				continue
			} else if server, err := net.Dial("tcp", address); err == nil {
				joins.Go(func() { _, _ = io.Copy(server, client); server.Close() })
				_, _ = io.Copy(client, server)
				return
			}
		}
	}
	joins.Go(func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			joins.Go(func() { join(client, turn) })
		}
	})
	return "http://" + listener.Addr().String()
}

func (c *cluster) serveAt(address string, flags ...string) *Process {
	flags = append(flags, outside.Flags()...)
	p := c.run("running at", append([]string{"serve", "--keys", c.path("keys.json"), "--listen", address, "--min-tier", "kernel"}, flags...)...)
	c.t.Cleanup(p.Kill)
	return p
}

func terminate(t *testing.T, p *Process) { OK(t, syscall.Kill(p.PID(), syscall.SIGTERM)) }

// exits waits for a clean exit, without another signal.
func exits(t *testing.T, p *Process) {
	t.Helper()
	Contains(t, p.Await(func() bool { return false }).Error(), "hutch exited (%!w(<nil>))")
}

// blocked begins a command that goes on once the file is there, and returns when it runs.
func blocked(t *testing.T, watcher *hutch.Sandbox, file string, run func(hutch.Command) error) <-chan error {
	ended := make(chan error, 1)
	go func() {
		ended <- run(hutch.Shell("echo one; echo >>" + file + ".began; until [ -e " + file + " ]; do sleep .05; done; echo two"))
	}()
	Sh(t, watcher, "until [ -e "+file+".began ]; do sleep .02; done")
	return ended
}

func TestABusyClientSeesNoFailureWhileReplicasRestart(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c, ctx := newCluster(t), t.Context()
	addresses, replicas := []string{FreeAddress(), FreeAddress()}, make([]*Process, 2)
	start := func(i int) {
		replicas[i] = c.serveAt(addresses[i], "--shutdown-delay", "1s", "--shutdown-timeout", "10m")
	}
	start(0)
	start(1)
	url, sb := balance(t, addresses...), Create(t, c.clients[0], hutch.Options{})

	// This client repeats nothing, so the replicas alone spare it.
	busy := c.client(url, c.token).Sandbox(sb.ID)
	var calls, failures atomic.Int64
	var over, killed atomic.Bool
	var workers sync.WaitGroup
	defer workers.Wait()
	defer over.Store(true)
	for range 3 {
		workers.Go(func() {
			for !over.Load() {
				if _, err := busy.Exec(ctx, hutch.Argv("sleep", ".02")); err != nil && failures.Add(1) == 1 && !killed.Load() {
					t.Errorf("a call has failed: %v", err)
				}
				calls.Add(1)
			}
		})
	}
	goesOn := func() {
		before := calls.Load()
		Eventually(t, "the client goes on", func() bool { return calls.Load() > before+6 })
	}
	usual := Must(hutch.NewClient(hutch.Config{URL: url, APIKey: c.token}))
	defer usual.Close()
	var streamed bytes.Buffer
	stream := blocked(t, sb, "stream", func(command hutch.Command) error {
		return Err(usual.Sandbox(sb.ID).Stream(ctx, command, &hutch.Output{Stdout: &streamed}))
	})
	for i, address := range addresses {
		file := "call" + string(rune('0'+i))
		call := blocked(t, sb, file, func(command hutch.Command) error {
			return Err(c.client("http://"+address, c.token).Sandbox(sb.ID).Exec(ctx, command))
		})
		goesOn()
		terminate(t, replicas[i])
		Eventually(t, "its port is closed", answers("http://"+address+"/readyz", 0))
		Sh(t, sb, "touch "+file)
		OK(t, <-call)
		exits(t, replicas[i])
		start(i)
	}
	goesOn()
	Sh(t, sb, "touch stream")
	OK(t, <-stream)
	Equal(t, "the stream, which began once", streamed.String()+Sh(t, sb, "wc -l <stream.began"), "one\ntwo\n1")
	Equal(t, "failures", failures.Load(), 0)

	// Without the shutdown, the same client does see one.
	killed.Store(true)
	for i := 0; failures.Load() == 0; i = 1 - i {
		replicas[i].Kill()
		if goesOn(); failures.Load() == 0 {
			start(i)
		}
	}
}

func TestAStoppingReplicaIsUnreadyAndServes(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	c, address, metrics := newCluster(t), FreeAddress(), FreeAddress()
	replica := c.serveAt(address, "--shutdown-delay", "1h", "--metrics-listen", metrics)
	client := c.client("http://"+address, c.token)
	terminate(t, replica)
	for _, url := range []string{"http://" + address, "http://" + metrics} {
		Eventually(t, "it is unready", answers(url+"/readyz", http.StatusServiceUnavailable))
		_, why := probe(url + "/readyz")
		Contains(t, why, "stopping")
		Equal(t, "alive", answers(url+"/healthz", http.StatusOK)(), true)
	}
	sb := Must(client.Create(t.Context(), hutch.Options{}))
	Equal(t, "a command", Sh(t, sb, "echo hi"), "hi")
	Eventually(t, "another signal ends it", func() bool {
		_ = syscall.Kill(replica.PID(), syscall.SIGTERM)
		return answers("http://"+metrics+"/healthz", 0)()
	})

	// The outcomes that it still had in memory are stored.
	Eventually(t, "the command's outcome is in the trail", func() bool {
		for range c.client(c.urls[0], c.token).SearchAudit(t.Context(), hutch.AuditFilter{Sandbox: sb.ID, Action: "process.exec", Outcome: "ok"}) {
			return true
		}
		return false
	})
}

func TestAStoppingReplicasBuilds(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	c, ctx := newCluster(t), t.Context()
	watcher := c.client(c.urls[0], c.token)
	for timeout, want := range map[string]string{"10m": "succeeded", "0s": "interrupted"} {
		address := FreeAddress()
		replica := c.serveAt(address, "--store", c.path("store"), "--shutdown-timeout", timeout)
		build := Must(c.client("http://"+address, c.token).StartBuild(ctx, "t"+timeout, hutch.Build{
			Dockerfile: "FROM base\nRUN echo $((6 * 7)); until [ -e /tmp/" + timeout + " ]; do sleep .05; done",
		}))
		Eventually(t, "its step runs", func() bool {
			var log bytes.Buffer
			if now := Must(watcher.BuildLog(ctx, build.Id, 0, &log)); now.State != "building" {
				t.Fatalf("%v\n%s", now, &log)
			}
			return bytes.Contains(log.Bytes(), []byte("42\n"))
		})
		terminate(t, replica)
		if Eventually(t, "its port is closed", answers("http://"+address+"/readyz", 0)); want == "succeeded" {
			Must(watcher.Sandbox(ids(t, watcher, "running")[0]).Exec(ctx, hutch.Argv("touch", "/tmp/"+timeout)))
		}
		exits(t, replica)
		Equal(t, "the build, with "+timeout, Must(watcher.GetBuild(ctx, build.Id)).State, want)
		Eventually(t, "its sandbox is gone", func() bool { return len(ids(t, watcher, "running")) == 0 })
	}
}

func TestAStoppingNodeFinishesCallsAndLeavesSandboxesRunning(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	c, ctx, metrics := newCluster(t), t.Context(), FreeAddress()
	OK(t, c.node.Stop())
	c.startNode("--shutdown-timeout", "10m", "--metrics-listen", metrics)
	var sb *hutch.Sandbox
	Eventually(t, "the node is back", func() bool {
		sb, _ = c.clients[0].Create(ctx, hutch.Options{})
		return sb != nil
	})
	Sh(t, sb, "sleep 4321 &")
	stream := blocked(t, sb, "never", func(command hutch.Command) error { return Err(sb.Stream(ctx, command, &hutch.Output{})) })
	call := blocked(t, sb, "call", func(command hutch.Command) error {
		command.Shell = "echo >call.began; sleep 1234; true"
		return Err(sb.Exec(ctx, command))
	})
	sleeper := func() (pid int) {
		for _, p := range testhost.Descendants(c.node.PID()) {
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)); string(line) == "sleep\x001234\x00" {
				pid = p.PID
			}
		}
		return pid
	}
	Eventually(t, "the call sleeps", func() bool { return sleeper() != 0 })

	terminate(t, c.node)
	Equal(t, "the stream's end is retryable", Refused(t, <-stream, "sandbox_unreachable").Retryable, true)
	status, why := probe("http://" + metrics + "/readyz")
	Equal(t, "readiness", status, http.StatusServiceUnavailable)
	Contains(t, why, "stopping")
	OK(t, syscall.Kill(sleeper(), syscall.SIGTERM))
	OK(t, <-call)
	exits(t, c.node)
	c.startNode()
	Equal(t, "processes that outlived it", Sh(t, sb, "pgrep -cf '^sleep 4321'"), "1")
}
