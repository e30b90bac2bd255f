// Package boxtest is for a runtime's own tests, which start boxes without a node.
package boxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/template"
)

var (
	// Base is the template of every box here.
	Base  *template.Template
	disks *disk.Pool
)

// Main is a package's TestMain.
func Main(m *testing.M) {
	testhost.Main(m, func() (func() error, error) {
		dir, err := os.MkdirTemp(testhost.Dir(), "hutch-boxes-")
		if err == nil {
			Base, err = template.DefaultCache.Find(template.Base)
		}
		if err == nil {
			disks, err = disk.OpenPool(context.Background(), dir)
		}
		return func() error { return errors.Join(disks.Close(), os.RemoveAll(dir)) }, err
	})
}

// Must returns value, and panics on an error.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// Agent returns the path of the agent that was built for the test.
func Agent() string { return filepath.Join(testhost.Bin(), "hutch-guest") }

// NewSpec describes a small box on an empty disk. Its commands run as root.
func NewSpec(t *testing.T) box.Spec {
	spec := box.Spec{
		ID: ids.New(), Dir: t.TempDir(), Size: box.Size{VCPU: 1, MemoryMiB: 256, DiskMiB: 64}, RootFS: Base.RootFS, Disks: disks, Fresh: true,
		Aside: func(wait func()) { wait() },
	}
	spec.Disk = Must(disks.Create(t.Context(), spec.ID, 64))
	t.Cleanup(func() {
		spec.Disk.Close()
		if err := errors.Join(disks.Settle(context.Background(), spec.ID), disks.Remove(spec.ID)); err != nil {
			t.Error(err)
		}
	})
	return spec
}

// Start returns a box that is stopped when the test ends.
func Start(t *testing.T, r box.Runtime, spec box.Spec) box.Box {
	t.Helper()
	b, err := r.Start(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Stop(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// Call returns a call's output, or the error of one that broke.
func Call(b box.Box, req *guestproto.Request) (string, error) {
	conn, err := b.Dial(context.Background())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testhost.Slow(2 * time.Minute)))
	if _, err := io.Copy(conn, guestproto.Encode(req, nil)); err != nil {
		return "", err
	}
	var out []byte
	err = guestproto.Receive(conn, guestproto.Handlers{Output: func(_ guestproto.Kind, _ guestproto.OutputHeader, data []byte) error {
		out = append(out, data...)
		return nil
	}})
	return strings.TrimSpace(string(out)), err
}

// Try is Call for a script.
func Try(b box.Box, script string) (string, error) {
	return Call(b, &guestproto.Request{
		Op: guestproto.OpExec, ProcessID: ids.New(), Shell: "exec 2>&1; " + script,
		MaxOutput: 1 << 20, TimeoutMS: testhost.Slow(time.Minute).Milliseconds(),
	})
}

// Expect fails the test unless a script prints want.
func Expect(t *testing.T, b box.Box, script, want string) {
	t.Helper()
	if got, err := Try(b, script); got != want || err != nil {
		t.Errorf("%s\ngot %q, %v; want %q", script, got, err, want)
	}
}

// Status returns the fields of one line of a process's, or a thread's, status file.
func Status(pid int, name string) []string {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// Links returns the names of the interfaces in a process's network namespace.
func Links(pid int) (names []string) {
	for line := range strings.Lines(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", pid))))) {
		if name, _, ok := strings.Cut(line, ":"); ok {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

// ExpectOwnNamespaces fails the test if any two of this process and the given ones share a namespace of those kinds.
func ExpectOwnNamespaces(t *testing.T, kinds []string, pids ...int) {
	t.Helper()
	for _, kind := range kinds {
		seen := map[string]bool{}
		for _, pid := range append(pids, os.Getpid()) {
			seen[Must(os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind)))] = true
		}
		if len(seen) != len(pids)+1 {
			t.Errorf("the host and %d boxes have these %s namespaces: %v", len(pids), kind, seen)
		}
	}
}

// Save stops a box at a snapshot. It returns what makes the spec of a copy, whose agent is parked.
func Save(t *testing.T, b box.Box, of box.Spec) func() box.Spec {
	dir := ids.New()
	Must(0, os.Mkdir(disks.Path(dir), 0o755))
	Must(Call(b, &guestproto.Request{Op: guestproto.OpPark}))
	Must(0, b.(box.Saver).Save(t.Context(), disks.Path(dir)))
	for _, file := range Must(filepath.Glob(disks.Path(dir + "/*"))) {
		Must(0, os.Chmod(file, 0o444))
	}
	if mount := Must(disks.Mounted(of.ID)); mount != nil {
		Must(0, errors.Join(unix.Syncfs(int(mount.Fd())), mount.Close()))
	}
	return func() box.Spec {
		spec := NewSpec(t)
		Must(0, unix.IoctlFileClone(int(spec.Disk.Fd()), int(of.Disk.Fd())))
		spec.Fresh, spec.Former, spec.Memory = false, of.ID, dir
		return spec
	}
}
