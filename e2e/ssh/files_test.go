package ssh

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pkg/sftp"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
)

func (d *desk) remote(name string) string {
	return string(Must(d.sb.Files.ReadFile(d.t.Context(), name)))
}

func TestScp(t *testing.T) {
	d, large, then := newDesk(t), noise(5<<20+1), time.Unix(1_000_000_000, 0)
	for name, content := range map[string]string{"large": large, "empty": "", "private/a b": "spaced", "run": "#!/bin/sh"} {
		d.write("tree/"+name, content)
	}
	for name, mode := range map[string]os.FileMode{"run": 0o775, "private": 0o700} {
		OK(t, os.Chmod(filepath.Join(d.dir, "tree", name), mode))
		OK(t, os.Chtimes(filepath.Join(d.dir, "tree", name), then, then))
	}
	d.ok("", "scp", "-rp", "tree", d.host+":")
	Equal(t, "the upload is whole", d.remote("tree/large") == large, true)
	Equal(t, "what -p keeps", Sh(t, d.sb, "cd tree; stat -c '%a %Y' run private; wc -c <empty"), "775 1000000000\n700 1000000000\n0")
	d.ok("", "scp", "-r", "tree", d.host+":~/plain")
	Equal(t, "modes without -p", Sh(t, d.sb, "cd plain; stat -c %a run private"), "755\n700")

	Sh(t, d.sb, "ln -s tree/private deep; ln -s ../run tree/private/link")
	d.ok("", "scp", "-rp", d.host+":tree", "back")
	Equal(t, "the download is whole", d.read("back/large") == large, true)
	Equal(t, "small files", d.read("back/private/a b")+d.read("back/empty"), "spaced")
	Equal(t, "a time", Must(os.Stat(filepath.Join(d.dir, "back/run"))).ModTime().Unix(), then.Unix())
	d.ok("", "scp", d.host+":deep/l*", "followed")
	Equal(t, "a link in a linked directory", d.read("followed"), "#!/bin/sh")

	d.ok("", "scp", "tree/run", d.host+":tree/large")
	Equal(t, "a longer file that was replaced", Sh(t, d.sb, "stat -c %a tree/large; cat tree/large"), "644\n#!/bin/sh")
	d.fails(d.run("", "scp", d.host+":absent", "."), "No such file")
	d.fails(d.run("", "scp", "tree/run", d.host+":absent/"), "names a directory")
	d.fails(d.run("", "scp", "tree/large", d.host+":/etc/new"), "Permission denied")
	d.fails(d.run("", "scp", "tree/empty", d.host+":/etc/new"), "Permission denied")
	d.ok("", "scp", "tree/run", "root@"+d.host+":/etc/new")
	Equal(t, "root's file", Sh(t, d.sb, "stat -c %U /etc/new"), "root")
	d.recorded("files.write", "intent", "/etc/new", "root")
	d.recorded("files.read", "ok", fmt.Sprint(len(large)))
	d.recorded("files.change", "intent", "775")
}

func TestSftp(t *testing.T) {
	d, text := newDesk(t), noise(1<<20)
	batch := func(script string) result { return d.run(script, "sftp", "-b", "-", d.host) }
	d.write("whole", text)
	d.write("part", text[:70_000])
	d.write("resumed", text[:50_001])
	Contains(t, d.ok(`pwd
		mkdir dir
		cd dir
		put part file
		reput whole file
		reget file resumed
		put part other
		rename other moved
		chmod 0 moved
		chmod 640 moved
		ls -l
		put part gone
		rm gone
		mkdir empty
		rmdir empty
		`, "sftp", "-b", "-", d.host), "Remote working directory: "+Sh(t, d.sb, "pwd"), "-rw-r-----", "70000", "1048576")
	Equal(t, "resumed transfers are whole", [2]bool{d.remote("dir/file") == text, d.read("resumed") == text}, [2]bool{true, true})
	for script, reason := range map[string]string{
		"mkdir dir": "Failure", "rmdir dir": "not empty", "rmdir dir/file": "Failure", "rename -l dir/file dir/moved": "Failure",
		"ln -s dir link": "can't make a link", "chown 0 dir": "can't change an owner", "chmod 777 /etc/passwd": "Permission denied",
	} {
		d.fails(batch(script), reason)
	}
	Equal(t, "what is left", Sh(t, d.sb, "stat -c '%n %s' dir/*"), "dir/file 1048576\ndir/moved 70000")
}

func TestSftpAtAnyOffset(t *testing.T) {
	d := newDesk(t)
	connection := d.client()
	client := Must(sftp.NewClient(connection))
	Sh(t, d.sb, "printf 0123456789 >file")
	f := Must(client.Open("file"))
	for _, at := range []int64{6, 2, 4} {
		part := make([]byte, 2)
		Must(f.ReadAt(part, at))
		Equal(t, "a part", string(part), "0123456789"[at:at+2])
	}
	OK(t, f.Close())

	f = Must(client.OpenFile("file", os.O_RDWR))
	Must(f.WriteAt([]byte("ab"), 2))
	Must(f.WriteAt([]byte("c"), 6))
	Contains(t, fmt.Sprint(Err(f.ReadAt(make([]byte, 1), 8))), "can't read a file that it is writing")
	OK(t, f.Close())
	Equal(t, "a patched file", d.remote("file"), "01ab45c789")
	f = Must(client.OpenFile("file", os.O_WRONLY))
	OK(t, f.Truncate(3))
	Must(f.WriteAt([]byte("z"), 5))
	OK(t, f.Close())
	Equal(t, "a file with a gap", d.remote("file"), "01a\x00\x00z")

	// What fails, or is never closed, leaves the old file.
	f = Must(client.Create("file"))
	Must(f.WriteAt([]byte("later"), 4))
	Contains(t, fmt.Sprint(Err(f.WriteAt([]byte("back"), 0))), "can't go back")
	Equal(t, "its close fails", f.Close() != nil, true)
	Equal(t, "an exclusive open fails", Err(client.OpenFile("file", os.O_WRONLY|os.O_CREATE|os.O_EXCL)) != nil, true)
	Must(io.WriteString(Must(client.Create("file")), "never closed"))
	for range limits.SFTPHandles - 1 {
		f = Must(client.Open("file"))
	}
	Contains(t, fmt.Sprint(Err(client.Open("file"))), "limit_exceeded")
	OK(t, f.Close())
	Must(client.Open("file"))
	connection.Close()
	d.recorded("ssh.connect", "ok")
	Equal(t, "the old file", d.remote("file"), "01a\x00\x00z")
}
