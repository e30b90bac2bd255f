package cache

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/layer"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/disk"
)

func TestMain(m *testing.M) { Main(m) }

func open(t *testing.T) *Cache {
	c := Must(Open(Config{Disks: NewSpec(t).Disks, Mount: true, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(c.Close)
	return c
}

type file struct {
	layer.Entry
	data []byte
}

// randomFiles are of every size around a block, in directories of one block and of many.
func randomFiles(r *rand.Rand, prefix string) (files []file) {
	dirs := []string{prefix}
	for i := range 1500 {
		name := strings.Repeat(string([]byte{"-.0Za\xff"[r.IntN(6)]}), 1+r.IntN(3)*r.IntN(100)) + fmt.Sprint(i)
		f := file{Entry: layer.Entry{
			Path: path.Join(dirs[r.IntN(1+r.IntN(len(dirs)))], name), Kind: layer.File,
			Mode: r.Uint32N(0o10000), UID: r.Uint32N(65536), GID: r.Uint32N(65536), Seconds: r.Int64N(1 << 33),
		}}
		switch kind := r.IntN(20); {
		case kind == 0 && len(f.Path) < 1000:
			f.Kind, dirs = layer.Dir, append(dirs, f.Path)
		case kind == 1:
			f.Kind, f.Mode, f.Link = layer.Symlink, 0o777, "/"+strings.Repeat("x", []int{0, 100, 4030, 4031, 4032, 4094}[r.IntN(6)])
		case kind == 2:
			f.Kind = layer.Pipe
		default:
			size := []int{r.IntN(4) * 4096, 4032, r.IntN(100), r.IntN(4096)}[r.IntN(4)]
			if f.data = make([]byte, max(0, size+r.IntN(3)-1)); i%500 == 0 {
				f.data = make([]byte, 3<<20) // With a hole.
			}
			for j := range min(len(f.data), 20000) {
				f.data[j] = byte(r.Uint32())
			}
			f.Size = int64(len(f.data))
		}
		if (f.Kind == layer.Dir || f.Kind == layer.File) && r.IntN(5) == 0 {
			f.Xattrs = []layer.Xattr{{Name: "user.a", Value: "v" + strings.Repeat("\x00", r.IntN(2000))}, {Name: "user.bc", Value: name}}
		}
		files = append(files, f)
	}
	return files
}

func put(t *testing.T, c *Cache, scope string, files []file) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		Must(0, w.WriteHeader(f.Header()))
		Must(w.Write(f.data))
	}
	Must(0, w.Close())
	digest, space := fmt.Sprintf("sha256:%x", sha256.Sum256(out.Bytes())), Must(layer.List(bytes.NewReader(out.Bytes()), layer.AsLayer)).Space()
	wrong := "sha256:" + strings.Repeat("0", 64)
	if err := c.Put(t.Context(), scope, wrong, space, bytes.NewReader(out.Bytes())); !fault.Is(err, fault.StoreDamaged) {
		t.Errorf("under another digest: %v", err)
	}
	Must(0, c.Put(t.Context(), scope, digest, space, &out))
	if size := Must(os.Stat(c.Disks.Path(layerName(scope, digest)))).Size(); size > space {
		t.Errorf("it takes %d bytes, and was to take %d", size, space)
	}
	return digest
}

func TestTheKernelReadsADriveAsItsLayersSay(t *testing.T) {
	c, scope, r := open(t), ids.New(), rand.New(rand.NewPCG(1, 2))
	below, above := randomFiles(r, "below"), randomFiles(r, "")
	lease := Must(c.Hold(scope, put(t, c, scope, below), put(t, c, scope, nil), put(t, c, scope, above)))
	defer lease.Release()
	drive := Must(lease.Drive(t.Context(), "/"))
	mount := Must(disk.MountDrive(drive.Device))
	defer mount.Close()

	children := map[string]int{".": 6} // And below, dev, etc, proc, sys and tmp.
	for _, f := range append(below, above...) {
		name := path.Join(disk.Path(mount), f.Path)
		stat := Must(os.Lstat(name)).Sys().(*syscall.Stat_t)
		got := file{Entry: layer.Entry{Path: f.Path, Kind: f.Kind, Mode: stat.Mode & 0o7777, UID: stat.Uid, GID: stat.Gid, Seconds: stat.Mtim.Sec}}
		switch children[path.Dir(f.Path)]++; stat.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			got.Kind, got.Size, got.data = layer.File, stat.Size, Must(os.ReadFile(name))
		case unix.S_IFLNK:
			got.Kind, got.Link = layer.Symlink, Must(os.Readlink(name))
		}
		for _, x := range f.Xattrs {
			value := make([]byte, 4096)
			got.Xattrs = append(got.Xattrs, layer.Xattr{Name: x.Name, Value: string(value[:Must(unix.Lgetxattr(name, x.Name, value))])})
		}
		if fmt.Sprint(got.Entry) != fmt.Sprint(f.Entry) || !bytes.Equal(got.data, f.data) {
			t.Fatalf("got %.300v\nwant %.300v", got.Entry, f.Entry)
		}
	}
	for dir, want := range children {
		if got := len(Must(os.ReadDir(path.Join(disk.Path(mount), dir)))); got != want {
			t.Errorf("%.50q lists %d of its %d", dir, got, want)
		}
	}

	// A snapshot of a machine depends on it.
	first := Must(os.ReadFile(c.Disks.Path(drive.Name)))
	next := open(t)
	again := Must(next.Hold(scope, put(t, next, scope, below), put(t, next, scope, nil), put(t, next, scope, above)))
	defer again.Release()
	if !bytes.Equal(first, Must(os.ReadFile(c.Disks.Path(Must(again.Drive(t.Context(), "/")).Name)))) {
		t.Error("the same layers gave another drive")
	}
}

func TestEveryKindOfDamageToALayerIsFound(t *testing.T) {
	c, scope := open(t), ids.New()
	files := []file{{layer.Entry{Path: "f", Kind: layer.File, Size: 3 << 20}, append([]byte("text"), make([]byte, 3<<20-4)...)}}
	other := c.Disks.Path(layerName(scope, put(t, c, scope, nil)))
	write := func(at func(size int64) int64) func(*os.File, int64) {
		return func(f *os.File, size int64) {
			one := make([]byte, 1)
			Must(f.ReadAt(one, at(size)))
			Must(f.WriteAt([]byte{one[0] ^ 4}, at(size)))
		}
	}
	for what, damage := range map[string]func(*os.File, int64){
		"none":       nil,
		"content":    write(func(int64) int64 { return 1 }),
		"a hole":     write(func(int64) int64 { return 2 << 20 }),
		"the index":  write(func(size int64) int64 { return size - trailerSize - 5 }),
		"the end":    write(func(size int64) int64 { return size - trailerSize + 1 }),
		"lost block": func(f *os.File, _ int64) { Must(f.WriteAt(make([]byte, 4096), 0)) },
		"cut short":  func(f *os.File, size int64) { Must(0, f.Truncate(size/2)) },
		"another's":  func(f *os.File, _ int64) { Must(0, os.WriteFile(f.Name(), Must(os.ReadFile(other)), 0)) },
	} {
		digest := put(t, c, scope, files)
		if damage != nil {
			f := Must(os.OpenFile(c.Disks.Path(layerName(scope, digest)), os.O_RDWR, 0))
			damage(f, Must(f.Stat()).Size())
			f.Close()
		}
		// As the next node finds it.
		c = open(t)
		lease := Must(c.Hold(scope, digest))
		if _, err := lease.Drive(t.Context(), "/"); fault.Is(err, fault.TemplateNotLoaded) != (damage != nil) {
			t.Errorf("damage to %s: %v", what, err)
		}
		lease.Release()
	}
}
