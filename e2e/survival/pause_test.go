package survival

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var small = hutch.Options{MemoryMiB: 128, DiskMiB: 128}

// poolOf returns a path to the disk pool of a process that is a node.
func poolOf(t *testing.T, node *Process) string {
	found := Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*/saved.v1", node.PID())))
	if len(found) == 0 {
		t.Fatal("the node has no pool open")
	}
	return filepath.Dir(found[0])
}

// spoil changes a byte in each file that the pattern matches.
func spoil(t *testing.T, pattern string) {
	files := Must(filepath.Glob(pattern))
	Equal(t, "something matches "+pattern, len(files) > 0, true)
	for _, file := range files {
		f, b := Must(os.OpenFile(file, os.O_RDWR, 0)), []byte{0}
		_, _ = f.ReadAt(b, 8)
		Must(f.WriteAt([]byte{^b[0]}, 8))
		OK(t, f.Close())
	}
}

func paused(t *testing.T, client *hutch.Client, options hutch.Options, pause hutch.PauseOptions) *hutch.Sandbox {
	t.Helper()
	sb, err := client.Create(t.Context(), options)
	OK(t, err)
	StartCounter(t, sb)
	Sh(t, sb, "echo work >note")
	OK(t, Err(sb.Pause(t.Context(), pause)))
	return sb
}

const noteAndCount = "cat note; " + CountScript

func TestAPauseOutlivesItsHostAndItsMemory(t *testing.T) {
	Slow(t)
	d := newDev(t)
	d.start()
	frozen := testhost.Runtime() == "kernel"
	options := small
	options.Template = Must(d.client.BuildTemplate(t.Context(), "served", hutch.Build{
		Dockerfile: "FROM base",
		Start:      &hutch.TemplateCommand{Shell: "echo ran >>starts"}, Ready: &hutch.TemplateCommand{Shell: "test -s starts"},
	})).Name
	sb, upgraded := paused(t, d.client, options, hutch.PauseOptions{}), paused(t, d.client, small, hutch.PauseOptions{})

	// A stop ends every process, as a reboot does.
	OK(t, d.Stop())
	d.start()
	if frozen {
		Refused(t, Err(sb.Resume(t.Context(), hutch.ResumeOptions{Memory: new(true)})), "memory_unavailable")
		resumed := Must(sb.Resume(t.Context(), hutch.ResumeOptions{}))
		Contains(t, resumed.Restored+": "+resumed.RestoredNote, "files: It was frozen in place")
	} else {
		Equal(t, "after a restart", Sh(t, sb, noteAndCount+"; cat starts"), "work\n1\nran")
		OK(t, Err(sb.Pause(t.Context(), hutch.PauseOptions{Memory: new(false)})))
	}
	Equal(t, "from its files", Sh(t, sb, "until [ $(wc -l <starts) = 2 ]; do sleep .02; done; "+noteAndCount), "work\ngone")

	if testhost.Runtime() == "gvisor" {
		OK(t, d.Stop())
		bin := t.TempDir()
		script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo next && exit\nexec %s \"$@\"\n", Must(exec.LookPath("runsc")))
		OK(t, os.WriteFile(filepath.Join(bin, "runsc"), []byte(script), 0o755))
		t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		d.start()
		Refused(t, Err(upgraded.Resume(t.Context(), hutch.ResumeOptions{Memory: new(true)})), "memory_unavailable")
		Equal(t, "after an upgrade", Sh(t, upgraded, noteAndCount), "work\ngone")
		Contains(t, Must(upgraded.Info(t.Context())).RestoredNote, "version of the runtime")
	}
}

func TestDamageIsNeverUsed(t *testing.T) {
	Long(t)
	parallel(t)
	d := newDev(t)
	d.start()
	pool, store := poolOf(t, d.Process)+"/saved.v1/", filepath.Join(string(d.DataDir), "store")
	stored := hutch.PauseOptions{WaitStored: true}
	sb := paused(t, d.client, small, stored)
	if testhost.Runtime() == "kernel" {
		Must(sb.Resume(t.Context(), hutch.ResumeOptions{}))
		Must(sb.Pause(t.Context(), hutch.PauseOptions{Memory: new(false), WaitStored: true}))
	}
	spoil(t, pool+"*/[dmp]*")
	Equal(t, "mended from the store", Sh(t, sb, noteAndCount), map[bool]string{true: "work\ngone", false: "work\n1"}[testhost.Runtime() == "kernel"])

	Must(sb.Pause(t.Context(), hutch.PauseOptions{Memory: new(false), WaitStored: true}))
	spoil(t, pool+"*/disk.ext4")
	spoil(t, store+"/v1/*/*/*")
	Refused(t, Err(sb.Exec(t.Context(), hutch.Argv("true"))), "store_damaged")
	Equal(t, "state", Must(sb.Info(t.Context())).State, "paused")
	spoil(t, store+"/v1/*/*/*") // Which undoes it.
	Equal(t, "from a backup of the store", Sh(t, sb, "cat note"), "work")

	OK(t, sb.Terminate(t.Context()))
	Eventually(t, "the node has dropped its copies", func() bool { return len(Must(os.ReadDir(pool))) == 0 })
}

func TestAFullDiskLeavesTheSandboxAsItWas(t *testing.T) {
	d := newDev(t)
	d.start("--pool-size", "0")
	if _, err := os.Stat(filepath.Join(string(d.DataDir), "node/disks/pool-v1.xfs")); errors.Is(err, fs.ErrNotExist) {
		t.Skip("NOT TESTED: the disk pool is on the host's own filesystem, which this test would fill.")
	}
	sb := Must(d.client.Create(t.Context(), small))
	StartCounter(t, sb)
	// Allocating takes nothing of the host's disk.
	filler := Must(os.Create(poolOf(t, d.Process) + "/filler"))
	defer filler.Close()
	var room unix.Statfs_t
	OK(t, unix.Fstatfs(int(filler.Fd()), &room))
	OK(t, unix.Fallocate(int(filler.Fd()), 0, 0, int64(room.Bavail)*room.Bsize-64<<20))
	Refused(t, Err(sb.Pause(t.Context(), hutch.PauseOptions{})), "no_capacity")
	Refused(t, Err(sb.Fork(t.Context(), 1, hutch.ForkOptions{})), "no_capacity")
	Refused(t, Err(sb.Snapshot(t.Context(), "s", hutch.SnapshotOptions{})), "no_capacity")
	Equal(t, "as it was", Must(sb.Info(t.Context())).State+Count(t, sb), "running1")
	OK(t, filler.Truncate(0))
	Must(sb.Pause(t.Context(), hutch.PauseOptions{}))
	Equal(t, "with room", Count(t, sb), "2")
}

func TestWorkOutlivesItsNode(t *testing.T) {
	parallel(t)
	c := newCluster(t)
	client, frozen := c.clients[0], testhost.Runtime() == "kernel"
	stored := hutch.PauseOptions{WaitStored: true}
	sb := paused(t, client, small, stored)
	preview := Must(sb.Expose(t.Context(), 3000, hutch.ExposeOptions{Share: "link"}))
	Must(client.CreateVolume(t.Context(), "data", 64))
	options := small
	options.Workspace, options.Volumes = "work", []*hutch.VolumeMount{{Volume: "data"}}
	writer := Must(client.Create(t.Context(), options))
	Sh(t, writer, "echo work | tee note /workspace/a /mnt/data/a")
	Must(writer.Snapshot(t.Context(), "named", hutch.SnapshotOptions{}))
	Must(writer.Pause(t.Context(), stored))

	address := FreeAddress()
	c.admin("add-node", "--keys", c.path("keys.json"), "--label", "n=2", "two", address, c.path("two.pem"))
	two := c.run("listening", "node", "--identity", c.path("two.pem"), "--data-dir", c.path("two"), "--listen", address,
		"--runtime", testhost.Runtime(), "--pool-size", "0", "--halt-on-exit")
	t.Cleanup(func() { OK(t, two.Stop()) })
	c.node.Kill()
	for _, client := range c.clients {
		Eventually(t, "only the second node answers", func() bool {
			kinds := Must(client.Placement(t.Context())).NodeKinds
			return len(kinds) == 1 && kinds[0].Labels["n"] == "2"
		})
	}

	there := c.clients[1].Sandbox(sb.ID)
	if frozen {
		// Its memory is not given up for a node that may be back in a moment.
		Contains(t, Refused(t, Err(there.Exec(t.Context(), hutch.Argv("true"))), "node_unavailable").Remediation, "memory=false")
		Must(there.Resume(t.Context(), hutch.ResumeOptions{Memory: new(false)}))
	}
	Equal(t, "on the other node", Sh(t, there, noteAndCount), map[bool]string{true: "work\ngone", false: "work\n1"}[frozen])
	Must(there.Start(t.Context(), hutch.Shell("python3 -m http.server 3000")))
	visit := Must(http.NewRequest(http.MethodGet, c.urls[0]+"/note?hutch_token="+preview.Link.Token, nil))
	visit.Host = Must(url.Parse(preview.Url)).Host
	Eventually(t, "its link leads there", func() bool { return Page(http.DefaultClient.Do(visit)) == "work\n" })
	http.DefaultClient.CloseIdleConnections()
	Equal(t, "the writer", Must(writer.End(t.Context(), hutch.EndOptions{})).State, "terminated")
	Equal(t, "its workspace and its volume", Sh(t, Create(t, client, options), "cat /workspace/a /mnt/data/a"), "work\nwork")
	Equal(t, "its snapshot", Sh(t, Create(t, client, hutch.Options{Snapshot: "named"}), "cat note"), "work")

	c.startNode()
	Eventually(t, "the first node has nothing of them", func() bool {
		claims := Must(filepath.Glob(c.path("node") + "/boxes/*/claim.json"))
		return len(claims) == 0
	})
	Equal(t, "still there", strings.Fields(Sh(t, there, noteAndCount))[0], "work")
}

func TestForgottenFrozenSandboxesMakeRoom(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	OK(t, c.node.Stop())
	c.startNode("--max-sandboxes", "2", "--pool-size", "0")
	client := c.clients[0]
	Eventually(t, "the node is back", func() bool {
		sb, err := client.Create(t.Context(), small)
		return err == nil && sb.Terminate(t.Context()) == nil
	})
	asked, forgotten := paused(t, client, small, hutch.PauseOptions{}), Must(client.Create(t.Context(), small))
	StartCounter(t, forgotten)
	Sh(t, forgotten, "echo work >note")
	Refused(t, Err(client.Create(t.Context(), small)), "no_capacity")
	Must(forgotten.SetTimeout(t.Context(), time.Second))
	Eventually(t, "there is room", func() bool {
		sb, err := client.Create(t.Context(), small)
		return err == nil && sb.Terminate(t.Context()) == nil
	})
	Equal(t, "kept", Must(forgotten.Info(t.Context())).Pause.Kept, "files")
	Equal(t, "the forgotten one, and one that was paused on request", Sh(t, forgotten, noteAndCount)+" "+Count(t, asked), "work\ngone 1")
}
