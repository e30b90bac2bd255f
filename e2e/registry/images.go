package registry

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hutch.dev/hutch/e2e/harness"
)

// Entry is one of an archive.
type Entry struct {
	tar.Header
	Text string
}

// File returns a regular one.
func File(name, text string) Entry {
	return Entry{tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(text))}, text}
}

// Dir returns a directory.
func Dir(name string) Entry {
	return Entry{Header: tar.Header{Name: name + "/", Typeflag: tar.TypeDir, Mode: 0o755}}
}

// Symlink returns one.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}}
}

// HardLink returns one.
func HardLink(name, target string) Entry {
	return Entry{Header: tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}}
}

// As returns the entry with another mode and owner.
func (e Entry) As(mode int64, uid, gid int) Entry {
	e.Mode, e.Uid, e.Gid = mode, uid, gid
	return e
}

// With returns the entry with an extended attribute.
func (e Entry) With(name, value string) Entry {
	e.PAXRecords = map[string]string{"SCHILY.xattr." + name: value}
	return e
}

// Archive returns entries as a tar archive.
func Archive(entries ...Entry) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		e.ModTime = time.Unix(1_700_000_000, 0)
		harness.Must(0, archive.WriteHeader(&e.Header))
		harness.Must(io.WriteString(archive, e.Text))
	}
	return harness.Must(&out, archive.Close()).Bytes()
}

// Layer returns entries as a layer, which is sent with gzip.
func Layer(entries ...Entry) v1.Layer { return LayerOf(Archive(entries...)) }

// LayerOf is Layer for an archive that is at hand.
func LayerOf(archive []byte, options ...tarball.LayerOption) v1.Layer {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	return harness.Must(tarball.LayerFromOpener(open, append(options, tarball.WithCompressedCaching)...))
}

// Program returns the host's busybox, which is static, under a name.
func Program(name string) Entry {
	return File(name, string(harness.Must(os.ReadFile(harness.Must(exec.LookPath("busybox")))))).As(0o755, 0, 0)
}

// Busybox is laid out as Alpine is: one program under many names, and no bash. It has the user app.
var Busybox = sync.OnceValue(func() v1.Layer {
	entries := []Entry{
		Dir("bin"), Program("bin/busybox"), Dir("etc"), Dir("root").As(0o700, 0, 0), Dir("tmp").As(0o1777, 0, 0), Dir("home"), Dir("home/app").As(0o755, 1200, 1300),
		File("etc/passwd", "root:x:0:0:root:/root:/bin/sh\napp:x:1200:1300::/home/app:/bin/sh\n"), File("etc/group", "root:x:0:\napp:x:1300:\nstaff:x:50:app\n"),
	}
	for _, applet := range strings.Fields(string(harness.Must(exec.Command("busybox", "--list").Output()))) {
		if applet != "busybox" {
			entries = append(entries, Symlink("bin/"+applet, "/bin/busybox"))
		}
	}
	return Layer(entries...)
})

// Image returns one for this host's CPU.
func Image(config v1.Config, layers ...v1.Layer) v1.Image {
	bare := harness.Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}}))
	return harness.Must(mutate.AppendLayers(bare, layers...))
}

// Push puts an image or an index in the server as NAME:TAG. Password is the one that it was started with.
func (s *Server) Push(tag, password string, image remote.Taggable) error {
	ref, err := name.ParseReference(s.Address+"/"+tag, name.Insecure)
	if err != nil {
		return err
	}
	return remote.Push(ref, image, remote.WithTransport(client.Transport), remote.WithAuth(&authn.Basic{Username: "user", Password: password}))
}
