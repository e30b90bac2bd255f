package volume

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
)

func TestNoCallCrossesAMountPoint(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	runtime.LockOSThread() // For good, so that the namespace ends with the test.
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skip("NOT TESTED: mounting needs root: ", err)
	}
	ok(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	ok(os.MkdirAll(dir+"/a/other", 0o700))
	ok(unix.Mount("tmpfs", dir+"/a/other", "tmpfs", 0, ""))
	defer func() { _ = unix.Unmount(dir+"/a/other", unix.MNT_DETACH) }()
	ok(os.WriteFile(dir+"/a/other/f", nil, 0o600))
	root, err := os.OpenRoot(dir)
	ok(err)
	defer root.Close()
	top, err := root.Stat(".")
	ok(err)
	on := func(name string) *request {
		in := &call.Call{Request: guestproto.Request{Volume: &guestproto.VolumeCall{Force: true}}}
		return &request{Call: in, root: root, top: statOf(top), name: name}
	}

	for op, name := range map[guestproto.Op]string{
		guestproto.OpStat: "a/other/f", guestproto.OpRead: "a/other/f", guestproto.OpChange: "a/other/f", guestproto.OpWrite: "a/other/new/f",
		guestproto.OpList: "a/other", guestproto.OpMkdir: "a/other/d", guestproto.OpRemove: "a",
	} {
		if err := operations[op].do(on(name)); !fault.Is(err, fault.FileDenied) {
			t.Errorf("%s of %s: %v", op, name, err)
		}
	}
	if left, _ := os.ReadDir(dir + "/a/other"); len(left) != 1 {
		t.Errorf("the other mount has %v", left)
	}
	l := &listing{request: on(".")}
	if ok(l.add(".", 5)); len(l.batch) != 1 {
		t.Errorf("listed %v", l.batch)
	}

	ok(unix.Unmount(dir+"/a/other", 0))
	ok(on("a").remove())
}
