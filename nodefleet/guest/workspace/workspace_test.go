package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tree"
)

func TestOnlyPlainFilesBelowTheDirectoryAreRead(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	write(outside, "private")
	write(dir, "a/b", "a.txt", "a/.SSH/id", ".config/gh/hosts", ".config/other")
	must(0, errors.Join(os.Symlink(outside, dir+"/out"), os.Symlink(outside+"/private", dir+"/link"),
		unix.Mkfifo(dir+"/pipe\xff", 0o644), unix.Mknod(dir+"/socket", unix.S_IFSOCK|0o644, 0)))
	if got := scanned(dir); got != "[.config .config/other a a/b a.txt link out] [.config/gh a/.SSH pipe\uFFFD socket]" {
		t.Error(got)
	}
	got := fetch(dir, "a/b", "link", "out/private", "pipe\xff", "socket", "a", "missing/x", "a.txt/x", "a.txt")
	if fmt.Sprint(got) != "[a/b gone gone gone gone gone gone gone a.txt]" {
		t.Error(got)
	}
	for i := range limits.LeftOut {
		must(0, unix.Mkfifo(fmt.Sprint(dir, "/z", i), 0o644))
	}
	if _, leftOut, err := scan(newService(), dir, false); len(leftOut) != limits.LeftOut {
		t.Error(len(leftOut), err)
	}
}

func TestTheTopIsADirectory(t *testing.T) {
	dir, s := t.TempDir(), newService()
	write(dir, "real/kept", "file")
	must(0, os.Symlink("real", dir+"/link"))
	for _, name := range []string{"/link", "/link/", "/file"} {
		_, _, err := scan(s, dir+name, false)
		if fillErr := fill(s, dir+name, filling()); !fault.Is(err, fault.FileError) || !fault.Is(fillErr, fault.FileError) {
			t.Errorf("%s: %v; %v", name, err, fillErr)
		}
	}
	if got := fmt.Sprint(scanned(dir+"/real"), fetch(dir+"/missing", "a")); got != "[kept] [][gone]" {
		t.Error(got)
	} else if _, _, err := scan(s, dir+"/missing", false); !fault.Is(err, fault.FileNotFound) {
		t.Error(err)
	} else if err := fill(s, dir+"/missing", filling(file("a", 0o644, 1))); err != nil || scanned(dir+"/missing") != "[a] []" {
		t.Error(err)
	}
}

func TestFillReplacesEverythingForTheUser(t *testing.T) {
	dir, outside, s := t.TempDir(), t.TempDir(), newService()
	write(outside, "kept")
	write(dir, "old/deep/file", ".ssh/id")
	must(0, os.Symlink(outside, dir+"/a"))
	want := []tree.Entry{
		{Path: "a", Type: tree.Directory, Mode: 0o500}, {Path: "a/b", Type: tree.Directory}, file("a/b/c", 0, 300_000),
		{Path: "l", Type: tree.Symlink, Mode: 0o777, Target: outside}, {Path: "open", Type: tree.Directory, Mode: 0o777}, file("z", 0o777, 0),
	}
	must(0, fill(s, dir, filling(want[0], want[1], want[3], want[4], want[5], want[2])))
	if got, leftOut, err := scan(s, dir, true); !slices.Equal(got, want) || leftOut != nil {
		t.Error(got, leftOut, err)
	}
	for _, e := range append(want, tree.Entry{}) {
		var stat unix.Stat_t
		if err := unix.Lstat(dir+"/"+e.Path, &stat); err != nil || stat.Uid != 1234 || stat.Gid != 4321 {
			t.Errorf("%q is %d:%d's: %v", e.Path, stat.Uid, stat.Gid, err)
		}
	}
	must(0, os.Chmod(outside, 0o777))
	whole := filling(want...).Bytes()
	for name, upload := range map[string]io.Reader{
		"through a link":   filling(want[3], file("l/new", 0o644, 1)),
		"upwards":          filling(file("../new", 0o644, 1)),
		"cut in a file":    bytes.NewReader(whole[:1000]),
		"cut at an entry":  bytes.NewReader(whole[:len(whole)-1]),
		"broken off, last": io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(errors.New("broken"))),
	} {
		if err := fill(s, dir, upload); err == nil || scanned(outside) != "[kept] []" {
			t.Errorf("%s: %v, and outside is %s", name, err, scanned(outside))
		}
	}
}

func TestHashesAreKeptOnlyWhileNoChangeCanHide(t *testing.T) {
	dir, s := t.TempDir(), newService()
	// A wrong hash shows when the cache has been believed.
	marked := file("a", 0o644, 1)
	marked.SHA256 = [32]byte{1}
	sum := func(thorough bool) [32]byte {
		entries, _, err := scan(s, dir, thorough)
		return must(entries, err)[0].SHA256
	}
	must(0, fill(s, dir, filling(marked)))
	if first := sum(false); first != marked.SHA256 || sum(false) != first || sum(true) != sha256.Sum256([]byte("x")) {
		t.Error("a fill did not prime the cache, or a thorough scan used it")
	}
	must(0, fill(s, dir, filling(marked)))
	if write(dir, "a"); sum(false) != sha256.Sum256([]byte("a")) {
		t.Error("a write just after a fill went unseen")
	}
	must(0, os.Remove(dir+"/a"))
	if _, _, err := scan(s, dir, false); err != nil || len(s.hashes.sums) > 0 {
		t.Errorf("a file that is gone is still cached: %v", err)
	}

	var c cache
	stat := unix.Stat_t{Ctim: unix.Timespec{Sec: 100}}
	for _, age := range []time.Duration{-time.Hour, racy, racy + 1} {
		c.put(&stat, marked.SHA256, time.Unix(100, 0).Add(age))
		if _, ok := c.get(&stat); ok != (age > racy) {
			t.Errorf("at an age of %v, cached is %v", age, ok)
		}
	}
	stat.Ctim.Nsec++
	if _, ok := c.get(&stat); ok {
		t.Error("a change of ctime alone went unseen")
	}
}

func TestOtherMountsAreLeftAloneOnAnOverlay(t *testing.T) {
	root := t.TempDir()
	write(root, "lower/old", "lower/bound/x", "lower/small/x", "lower/covered", "other/private", "merged/x", "rw/x")
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // For good: its mounts end with it.
		must(0, unix.Unshare(unix.CLONE_NEWNS))
		must(0, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		must(0, unix.Mount("tmpfs", root+"/rw", "tmpfs", 0, ""))
		must(0, errors.Join(os.Mkdir(root+"/rw/upper", 0o755), os.Mkdir(root+"/rw/work", 0o755)))
		dir := root + "/merged"
		must(0, unix.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/rw/upper,workdir=%[1]s/rw/work,xino=off", root)))
		defer unix.Unmount(root+"/rw", unix.MNT_DETACH) //nolint:errcheck // The main thread never ends.
		defer unix.Unmount(dir, unix.MNT_DETACH)        //nolint:errcheck // The same.
		if write(dir, "new"); scanned(dir) != "[bound bound/x covered new old small small/x] []" {
			t.Errorf("without mounts: %s", scanned(dir))
		}
		must(0, errors.Join(unix.Mount(root+"/other", dir+"/bound", "", unix.MS_BIND, ""),
			unix.Mount(root+"/other/private", dir+"/covered", "", unix.MS_BIND, ""), unix.Mount("tmpfs", dir+"/small", "tmpfs", 0, "size=64k")))
		if got := fmt.Sprint(scanned(dir), fetch(dir, "bound/private", "covered", "old")); got != "[new old] [bound covered small][gone gone lower/old]" {
			t.Error(got)
		}
		merged := must(openTop(dir))
		defer merged.close()
		for name, want := range map[string]bool{dir + "/old": false, dir + "/new": false, dir + "/small": true, "/proc/version": true} {
			var stat unix.Stat_t
			fd := must(unix.Open(name, careful, 0))
			if must(0, unix.Fstat(fd, &stat)); merged.foreign(fd, &stat) != want {
				t.Errorf("by its device, %s is foreign: %v", name, !want)
			}
			unix.Close(fd)
		}
		if err := fill(newService(), dir, filling()); !fault.Is(err, fault.FileError) || scanned(root+"/other") != "[private] []" {
			t.Errorf("over a mount: %v", err)
		}
		if err := fill(newService(), dir+"/small", filling(file("a", 0o644, 100_000))); !fault.Is(err, fault.OutOfDisk) {
			t.Errorf("on a full disk: %v", err)
		} else if err := fill(newService(), dir+"/small", filling(file("a", 0o644, 1000))); err != nil {
			t.Error(err)
		}
	}()
	<-done
}

func TestAScanStopsAtALimitBeforeItReads(t *testing.T) {
	dir := t.TempDir()
	if write(dir, "sparse"); scanned(dir) != "[sparse] []" {
		t.Error(scanned(dir))
	}
	must(0, os.Truncate(dir+"/sparse", limits.WorkspaceBytes+1))
	if _, _, err := scan(newService(), dir, false); !fault.Is(err, fault.LimitExceeded) {
		t.Error(err)
	}
}

func TestAWorkloadThatSwapsFilesLeadsNowhereElse(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	write(outside, "private")
	write(dir, "a/own", "b", "still")
	must(0, errors.Join(os.Symlink(outside, dir+"/c"), unix.Mkfifo(dir+"/d", 0o644)))
	ctx, stop := context.WithCancel(t.Context())
	var workload sync.WaitGroup
	defer workload.Wait()
	defer stop()
	workload.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			must(0, unix.Renameat2(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/"+"bcd"[i%3:][:1], unix.RENAME_EXCHANGE))
			write(dir, "brief/file")
			must(0, os.RemoveAll(dir+"/brief"))
		}
	})
	for range 300 {
		if got := fmt.Sprint(scanned(dir), fetch(dir, "a", "a/private", "still")); strings.Contains(got, "private") || !strings.HasSuffix(got, "gone still]") {
			t.Fatal(got)
		}
	}
}
