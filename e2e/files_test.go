package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestFileCalls(t *testing.T) {
	Parallel(t)
	sb, ctx, data := create(t), t.Context(), randomBytes(2, 300_000)
	const name = "dir/sub dir/ü & ?=#%+;.bin"
	info := Must(sb.Files.Write(ctx, name, bytes.NewReader(data), 0o750))
	Equal(t, "written", fmt.Sprintf("%s %s %d %o %d", info.Path, info.Type, info.Size, info.Mode, info.Uid), "/home/user/"+name+" file 300000 750 1000")
	Equal(t, "read", bytes.Equal(Must(sb.Files.ReadFile(ctx, "~/"+name)), data), true)
	for _, span := range [][3]int64{{0, 1, 1}, {1000, 200_000, 200_000}, {299_990, 100, 10}, {299_000, 0, 1000}, {300_000, 5, 0}} {
		body := Must(sb.Files.OpenRange(ctx, name, span[0], span[1]))
		Equal(t, fmt.Sprint("range ", span), bytes.Equal(Must(io.ReadAll(body)), data[span[0]:span[0]+span[2]]), true)
		body.Close()
	}
	Equal(t, "an overwritten file's mode", Must(sb.Files.WriteFile(ctx, name, nil)).Mode, 0o750)
	Equal(t, "an empty file", len(Must(sb.Files.ReadFile(ctx, name))), 0)

	Equal(t, "mkdir", Must(sb.Files.Mkdir(ctx, "dir/x/y", 0o700)).Mode, 0o700)
	Must(sb.Files.Mkdir(ctx, "dir/x/y", 0))
	Must(sb.Files.Move(ctx, name, "dir/new/moved"))
	Sh(t, sb, "ln -s new/moved dir/link; mkfifo dir/pipe")
	Must(sb.Files.WriteFile(ctx, "dir/link", []byte("through")))
	Equal(t, "a write through a link", Sh(t, sb, "cat dir/new/moved"), "through")
	var listed []string
	for _, file := range Must(sb.Files.List(ctx, "dir")) {
		listed = append(listed, file.Name+":"+file.Type+":"+file.SymlinkTarget)
	}
	Equal(t, "list", listed, []string{"link:symlink:new/moved", "new:directory:", "pipe:other:", "sub dir:directory:", "x:directory:"})

	Refused(t, Err(sb.Files.ReadFile(ctx, "dir/pipe")), "file_error")
	Refused(t, Err(sb.Files.ReadFile(ctx, "dir")), "file_error")
	Refused(t, Err(sb.Files.WriteFile(ctx, "dir", nil)), "file_error")
	Refused(t, Err(sb.Files.WriteFile(ctx, "fresh/", nil)), "invalid_argument")
	Refused(t, Err(sb.Files.Stat(ctx, "dir/pipe/below")), "file_not_found")
	Refused(t, Err(sb.Files.Mkdir(ctx, "dir/pipe", 0)), "file_exists")
	Refused(t, Err(sb.Files.Move(ctx, "absent", "made/for/nothing")), "file_not_found")
	Refused(t, sb.Files.Remove(ctx, "", true), "invalid_argument")
	Contains(t, Refused(t, sb.Files.Remove(ctx, "dir", false), "file_error").Remediation, "recursive")
	OK(t, sb.Files.Remove(ctx, "dir", true))
	Contains(t, Refused(t, Err(sb.Files.Stat(ctx, "dir")), "file_not_found").Message, "/home/user/dir")
	Equal(t, "left over", Sh(t, sb, "ls"), "")
}

func TestFileCallsHaveTheUsersRights(t *testing.T) {
	Parallel(t)
	sb, ctx := create(t), t.Context()
	root := sb.Files.As("root")
	Refused(t, Err(sb.Files.ReadFile(ctx, "/etc/shadow")), "file_permission_denied")
	Contains(t, string(Must(root.ReadFile(ctx, "/etc/shadow"))), "root:")
	// The refusal must reach a caller who is still sending.
	Refused(t, Err(sb.Files.Write(ctx, "/data/new", io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<30), 0)), "file_permission_denied")
	Equal(t, "owner", Must(root.WriteFile(ctx, "/data/new", nil)).Uid, 0)

	Must(root.Write(ctx, "/home/user/roots", strings.NewReader("old"), 0o644))
	Refused(t, Err(sb.Files.WriteFile(ctx, "roots", nil)), "file_permission_denied")
	Equal(t, "the owner of a file that root overwrote", Must(root.WriteFile(ctx, "/home/user/.bashrc", nil)).Uid, 1000)
}

func TestFileCallsCannotReachTheAgent(t *testing.T) {
	Parallel(t)
	sb, ctx := create(t), t.Context()
	Sh(t, sb, "ln -s /proc/1/environ env; ln -s /proc/self/mem mem; ln -s /proc/self/root root; ln -s /etc/hostname fine")
	root := sb.Files.As("root")
	Must(root.ReadFile(ctx, "/home/user/fine"))
	names := []string{"/home/user/env", "/home/user/mem", "/proc/1/exe"}
	if can(t, sb, box.Linux) { // gVisor lets a path pass through /proc, if it ends among the sandbox's own files.
		names = append(names, "/home/user/root/etc/hostname")
	}
	for _, name := range names {
		if _, err := root.ReadFile(ctx, name); err == nil {
			t.Errorf("read %s", name)
		}
	}
	Refused(t, Err(root.WriteFile(ctx, "/home/user/mem", []byte("x"))), "file_permission_denied")
	Refused(t, Err(root.List(ctx, "/proc/1/fd")), "file_permission_denied")
	Refused(t, Err(root.Stat(ctx, "/proc/1/fd/5")), "file_permission_denied")
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	Parallel(t)
	sb, ctx := Create(t, client, hutch.Options{DiskMiB: 64}), t.Context()
	Must(sb.Files.WriteFile(ctx, "kept", []byte("old")))
	intact := func() {
		Eventually(t, "the partial file is gone", func() bool { return Sh(t, sb, "ls -A | grep -c hutch || true") == "0" })
		Equal(t, "content", Sh(t, sb, "cat kept"), "old")
	}

	broken := errors.New("the source broke")
	Equal(t, "error", Err(sb.Files.Write(ctx, "kept", io.MultiReader(bytes.NewReader(make([]byte, 5<<20)), iotest.ErrReader(broken)), 0)), broken)
	intact()
	Contains(t, Refused(t, Err(sb.Files.WriteFile(ctx, "kept", make([]byte, 100<<20))), "out_of_disk").Text(), "64 MiB", "disk_mib")
	intact()
	Must(sb.Files.WriteFile(ctx, "kept", make([]byte, 30<<20)))
}

func TestABrokenDownloadIsAnError(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Sh(t, sb, "truncate -s 1G big")
	body := Must(sb.Files.Open(t.Context(), "big"))
	defer body.Close()
	Sh(t, sb, ": >big")
	Refused(t, Err(io.Copy(io.Discard, body)), hutch.ConnectionFailed)
}

const describeTree = `find . -mindepth 1 \( -type l -printf '%P -> %l\n' -o -type d -printf '%P %m\n' -o -printf '%P %m %Ts\n' -exec sha1sum {} \; \) | LC_ALL=C sort`

func TestTreesKeepModesAndSymlinks(t *testing.T) {
	Parallel(t)
	sb, up, down := create(t), t.TempDir(), filepath.Join(t.TempDir(), "new")
	local := func(dir, script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		return strings.TrimSpace(string(Must(cmd.Output())))
	}
	local(up, `mkdir -p a/b empty locked; echo run >a/tool; chmod 755 a/tool; head -c 1000000 /dev/urandom >'a/b/with space ü'
		echo secret >locked/key; chmod 400 locked/key; chmod 500 locked; : >"$(printf %0200d 1)"
		ln -s a/tool relative; ln -s /etc/passwd absolute; ln -s nowhere dangling; ln -s a dir-link; find . -type f -exec touch -d 2020-01-01 {} +`)
	want := local(up, describeTree)

	OK(t, sb.Files.UploadTree(t.Context(), up, "project"))
	Equal(t, "in the sandbox", Sh(t, sb, "cd project; "+describeTree), want)
	OK(t, sb.Files.UploadTree(t.Context(), up, "project"))
	OK(t, sb.Files.DownloadTree(t.Context(), "project", down))
	Equal(t, "back here", local(down, describeTree), want)
	Refused(t, sb.Files.DownloadTree(t.Context(), "absent", down), "file_not_found")
	Sh(t, sb, "sudo install -m 600 /dev/null project/a/b/private")
	Contains(t, Refused(t, sb.Files.DownloadTree(t.Context(), "project", down), "file_permission_denied").Cause, "a/b/private")
}

func TestAnArchiveStaysInItsDestination(t *testing.T) {
	Parallel(t)
	sb := create(t)
	put := func(headers ...tar.Header) response {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, header := range headers {
			OK(t, w.WriteHeader(&header))
		}
		OK(t, w.Close())
		return send(t, apiKey, "PUT", "/v1/sandboxes/"+sb.ID+"/tree?path=into", archive.String(), nil)
	}
	Equal(t, "a plain entry", put(tar.Header{Name: "./in/side", Mode: 0o644}).status, 200)
	Equal(t, "dots", put(tar.Header{Name: "../escaped"}).code(), "invalid_argument")
	Equal(t, "a link", put(tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/escaped"}).code(), "file_error")
	Equal(t, "a device", put(tar.Header{Name: "disk", Typeflag: tar.TypeBlock}).code(), "invalid_argument")
	Equal(t, "not an archive", send(t, apiKey, "PUT", "/v1/sandboxes/"+sb.ID+"/tree?path=into", strings.Repeat("junk", 200), nil).code(), "invalid_argument")
	Equal(t, "outside", Sh(t, sb, "ls"), "into")
}

func TestWatch(t *testing.T) {
	Parallel(t)
	sb := create(t)
	Sh(t, sb, "mkdir -p w/old")
	next, stop := iter.Pull2(sb.Files.Watch(t.Context(), "w", true))
	defer stop()
	expect := func(want ...string) {
		t.Helper()
		for _, want := range want {
			event, err, _ := next()
			OK(t, err)
			Equal(t, "event", event.GetType()+" "+strings.TrimPrefix(event.GetPath(), "/home/user/"), want)
		}
	}
	expect("ready w")
	Sh(t, sb, "echo x >w/old/f; chmod 600 w/old/f; mv w/old/f w/g")
	expect("create w/old/f", "write w/old/f", "chmod w/old/f", "remove w/old/f", "create w/g")
	Must(sb.Files.WriteFile(t.Context(), "w/g", []byte("y")))
	expect("write w/g")
	Sh(t, sb, "mkdir -p staged/deep; touch staged/deep/f; mv staged w/new")
	expect("create w/new", "create w/new/deep", "create w/new/deep/f")
	Sh(t, sb, "rm w/new/deep/f; mv w/new away; touch away/deep/unseen; mv w gone")
	expect("remove w/new/deep/f", "remove w/new", "remove w")
	if event, err, more := next(); more {
		t.Errorf("after the directory had gone: %v, %v", event, err)
	}
}

func TestALargeDirectory(t *testing.T) {
	Slow(t)
	Parallel(t)
	sb := create(t)
	Sh(t, sb, "mkdir many; cd many; seq 100000 | xargs touch")
	Equal(t, "entries", len(Must(sb.Files.List(t.Context(), "many"))), 100_000)
	Sh(t, sb, "touch many/more")
	Refused(t, Err(sb.Files.List(t.Context(), "many")), "limit_exceeded")
}
