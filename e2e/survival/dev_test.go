// Package survival tests Hutch as separate processes, which it kills.
package survival

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var outside *world.World

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		outside, err = world.Start()
		return outside.Close, err
	})
}

var sharing sync.Map

// parallel is for a test that looks at nothing host-wide. What it leaks is found at the package's end.
func parallel(t *testing.T) {
	if !testhost.InLab() {
		sharing.Store(t, nil)
		t.Parallel()
	}
}

// tempDir has a name that is longer than a socket's may be.
func tempDir(t *testing.T) string {
	parent := testhost.Dir()
	if testhost.InLab() {
		parent = "/var/cache/hutch" // Which lacks reflinks, so the lab tries both kinds of disk pool.
	}
	dir := Must(os.MkdirTemp(parent, "hutch-survival with spaces-"+strings.Repeat("x", 100)))
	before := testhost.Snapshot()
	t.Cleanup(func() {
		if _, among := sharing.Load(t); !among {
			Equal(t, "left behind", strings.Join(before.Leaks(), "\n"), "")
		}
		OK(t, os.RemoveAll(dir))
	})
	return dir
}

// dev is a `hutch dev` that is started again and again at one address.
type dev struct {
	DataDir
	*Process
	t       *testing.T
	address string
	client  *hutch.Client
}

func newDev(t *testing.T) *dev {
	d := &dev{t: t, DataDir: DataDir(filepath.Join(tempDir(t), "data")), address: FreeAddress()}
	t.Cleanup(func() {
		// A start and a clean stop end whatever a killed one left running.
		d.Kill()
		d.start()
		d.client.Close()
		OK(t, d.Stop())
	})
	return d
}

func (d *dev) start(flags ...string) {
	d.t.Helper()
	var err error
	d.Process, err = d.Start(testhost.Bin(), d.address, slices.Concat([]string{"--pool-size", "2"}, outside.Flags(), flags)...)
	OK(d.t, err)
	if d.client == nil {
		d.client = Must(d.Client())
	}
}

func (d *dev) boxes() int {
	return len(Must(os.ReadDir(filepath.Join(string(d.DataDir), "node/boxes"))))
}

func ids(t *testing.T, client *hutch.Client, states ...string) []string {
	var ids []string
	for info, err := range client.List(t.Context(), hutch.Filter{States: states}) {
		OK(t, err)
		ids = append(ids, info.Id)
	}
	return ids
}

func TestKill9KeepsSandboxesAndTheirProcesses(t *testing.T) {
	parallel(t)
	d := newDev(t)
	d.start()
	sb := Must(d.client.Create(t.Context(), hutch.Options{Env: map[string]string{"KEPT": "env"}}))
	Must(sb.Files.WriteFile(t.Context(), "note", []byte("file")))
	cat := Must(sb.Start(t.Context(), hutch.Command{Argv: []string{"cat"}, Stdin: []byte("before "), StdinOpen: true}))
	inFlight := hutch.Command{ID: "in-flight", Shell: "echo x >>runs; until [ -e go ]; do sleep .02; done; wc -l <runs"}
	cut := make(chan error)
	go func() { cut <- Err(sb.Exec(t.Context(), inFlight)) }()
	Sh(t, sb, "until [ -e runs ]; do sleep .02; done")
	expiring := Must(d.client.Create(t.Context(), hutch.Options{Timeout: time.Second, OnTimeout: "terminate"}))

	d.Kill()
	Equal(t, "the cut call is retryable", Refused(t, <-cut, hutch.ConnectionFailed).Retryable, true)
	d.start()

	Equal(t, "file and env", Sh(t, sb, "touch go; echo $(cat note) $KEPT"), "file env")
	Equal(t, "runs of the repeated command", string(Exec(t, sb, inFlight).Stdout), "1\n")
	OK(t, cat.Write(t.Context(), []byte("after")))
	OK(t, cat.CloseStdin(t.Context()))
	var out bytes.Buffer
	Must(cat.Attach(t.Context(), &hutch.Output{Stdout: &out}))
	Equal(t, "the same process", out.String(), "before after")
	Eventually(t, "the timeout is enforced", func() bool { return Must(expiring.Info(t.Context())).State == "terminated" })
	OK(t, sb.Terminate(t.Context()))
	Eventually(t, "only the pool is left", func() bool { return d.boxes() == 2 })
}

func TestSigtermStopsEverythingAndKeepsFiles(t *testing.T) {
	d := newDev(t)
	before := testhost.Snapshot()
	d.start()
	for _, name := range []string{"admin.env", "dev.env"} {
		Equal(t, name, Must(os.Stat(filepath.Join(string(d.DataDir), name))).Mode(), 0o600)
	}
	Equal(t, "admin.env", slices.Sorted(maps.Keys(d.Env("admin.env"))), []string{"HUTCH_ORG", "HUTCH_TOKEN", "HUTCH_URL"})
	second := Must(Start(testhost.Bin(), string(d.DataDir)+".second", nil, "dev", "--data-dir", string(d.DataDir), "--listen", "127.0.0.1:0"))
	Contains(t, second.Await(func() bool { return false }).Error(), "another `hutch dev`")

	sb := Must(d.client.Create(t.Context(), hutch.Options{Env: map[string]string{"KEPT": "env"}}))
	const describe = "stat -c %U:%a note /opt/root; cat note; hostname; ls /usr/bin/less; echo $KEPT"
	want := Sh(t, sb, "echo unsynced >note; sudo touch /opt/root; sudo rm /usr/bin/less; sleep 1000 & "+describe)
	OK(t, d.Stop())
	Equal(t, "left running", strings.Join(before.Leaks(), "\n"), "")

	d.start()
	Equal(t, "files", Sh(t, sb, describe), want)
	Eventually(t, "the restart shows", func() bool { return Must(sb.Info(t.Context())).Restarts == 1 })
}

func TestKill9AtAnyMoment(t *testing.T) {
	Slow(t)
	Long(t)
	d, random := newDev(t), rand.New(rand.NewPCG(1, 2))
	killDuringStart := func(within time.Duration) {
		d.Process = Must(d.Launch(testhost.Bin(), d.address))
		time.Sleep(time.Duration(random.Int64N(int64(testhost.Slow(within)))))
		d.Kill()
	}
	for range 4 { // The very first start, which makes the database and the disk pool.
		killDuringStart(2 * time.Second)
	}

	var mu sync.Mutex
	kept, ended := map[string]bool{}, map[string]bool{}
	work := func(memory int32) {
		for keep := true; ; keep = false {
			sb, err := d.client.Create(t.Context(), hutch.Options{MemoryMiB: memory})
			if err == nil {
				err = errors.Join(Err(sb.Start(t.Context(), hutch.Argv("sleep", "1000"))), Err(sb.Files.WriteFile(t.Context(), "id", []byte(sb.ID))))
			}
			if err == nil && !keep {
				err = sb.Terminate(t.Context())
			}
			if err != nil {
				return
			}
			mu.Lock()
			kept[sb.ID], ended[sb.ID] = keep, !keep
			mu.Unlock()
		}
	}
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(kept)
	}
	for range testhost.Bulk(10) + 1 {
		d.start()
		before := count()
		var workers sync.WaitGroup
		for _, memory := range []int32{0, 0, 100, 100} {
			workers.Go(func() { work(memory) })
		}
		// However slow the runtime, each round has a sandbox to check.
		Eventually(t, "a sandbox has been acknowledged", func() bool { return count() > before })
		time.Sleep(time.Duration(random.Int64N(int64(testhost.Slow(500 * time.Millisecond)))))
		d.Kill()
		workers.Wait()
		killDuringStart(400 * time.Millisecond)
	}

	d.start()
	Eventually(t, "nothing is half-made", func() bool {
		return len(ids(t, d.client, "starting", "terminating")) == 0 && d.boxes() == len(ids(t, d.client, "running"))+2
	})
	running := ids(t, d.client, "running")
	for id := range kept {
		if kept[id] {
			Equal(t, "an acknowledged file and process", Sh(t, d.client.Sandbox(id), "cat id; pgrep -c sleep"), id+"1")
		}
		Equal(t, "runs", slices.Contains(running, id), !ended[id])
	}
	for _, id := range running {
		OK(t, d.client.Sandbox(id).Terminate(t.Context()))
	}
	Eventually(t, "only the pool is left", func() bool { return d.boxes() == 2 })
}

func TestADeadAgentIsRestartedFromItsFiles(t *testing.T) {
	d := newDev(t)
	d.start()
	sb := Must(d.client.Create(t.Context(), hutch.Options{}))
	Must(sb.Files.WriteFile(t.Context(), "note", []byte("kept")))
	cut := make(chan error)
	go func() { cut <- Err(sb.Exec(t.Context(), hutch.Shell("touch started; sleep 1000"))) }()
	Sh(t, sb, "until [ -e started ]; do sleep .02; done")
	// Below the test's process, to which gVisor's come as orphans. The pool's are killed too.
	for _, p := range testhost.Descendants(os.Getpid()) {
		if cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.PID)); p.PID != d.PID() && bytes.Contains(cgroups, []byte("/hutch-")) {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It may have died with another.
		}
	}
	Equal(t, "Hutch's fault is retryable", Refused(t, <-cut, "sandbox_unreachable").Retryable, true)
	// A dying process closes its sockets one by one, so a call may still reach the one that it listens on.
	Eventually(t, "it answers", func() bool {
		err := Err(sb.Exec(t.Context(), hutch.Argv("true")))
		return err == nil || !Refused(t, err, "sandbox_unreachable").Retryable
	})
	Equal(t, "files", Sh(t, sb, "cat note"), "kept")
	Equal(t, "a create that meets the dead pool", Sh(t, Must(d.client.Create(t.Context(), hutch.Options{})), "echo fine"), "fine")
}

func TestDevNeedsRootAndSaysSo(t *testing.T) {
	program := Must(os.Open(filepath.Join(testhost.Bin(), "hutch")))
	defer program.Close()
	cmd := exec.Command("/proc/self/fd/3", "dev")
	cmd.Dir, cmd.ExtraFiles, cmd.SysProcAttr = "/", []*os.File{program}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, _ := cmd.CombinedOutput()
	Equal(t, "exit code", cmd.ProcessState.ExitCode(), 1)
	Contains(t, string(out), "need root", "sudo")
}
