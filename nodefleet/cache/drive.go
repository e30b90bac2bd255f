package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/erofs"
)

const (
	// driveSuffix carries a version, which must change with any byte of a drive: a snapshot remembers what it has read.
	driveSuffix = ".v1.erofs"
	// idleDrives are kept with no box on them. Another takes only moments to make.
	idleDrives = 4
)

// drive is some layers as one filesystem. Its head is its own, and the rest a clone of their files.
type drive struct {
	box.Drive
	layers []*cached
	head   int64
	// held keeps it attached, and its files in the host's memory, from one box to the next.
	held []*os.File
	// checked is guarded by the drive's turn, and the rest by the cache's mutex.
	checked  checksum.Stamps
	users    int
	lastUsed time.Time
}

// Drive returns the leased layers as one, with workDir made if they lack it.
func (l *Lease) Drive(ctx context.Context, workDir string) (*box.Drive, error) {
	if missing, err := l.Missing(ctx); err != nil {
		return nil, err
	} else if len(missing) > 0 {
		return nil, fault.New(fault.TemplateNotLoaded, "the node lacks %d of the template's layers", len(missing))
	}
	c, key := l.cache, sha256.New()
	for _, layer := range l.layers {
		fmt.Fprintln(key, layer.name)
	}
	fmt.Fprint(key, workDir)
	name := path.Join(topDir, l.scope, fmt.Sprintf("%x%s", key.Sum(nil)[:16], driveSuffix))
	done, err := c.turns.Take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer done()

	c.mu.Lock()
	c.leave(l.drive)
	l.drive = nil
	if d := c.drives[name]; d != nil {
		if d.checked.Check(c.Disks.Path(name), func() error { return errors.ErrUnsupported }) == nil {
			l.drive = d
			d.users++
		} else { // To make it again is the check.
			c.retire(d)
		}
	}
	c.mu.Unlock()
	if l.drive == nil {
		if l.drive, err = c.make(l, name, workDir); err != nil {
			return nil, err
		}
	}
	return &l.drive.Drive, nil
}

func (c *Cache) make(l *Lease, name, workDir string) (*drive, error) {
	d := &drive{Drive: box.Drive{Scope: l.scope, Name: name}, layers: l.layers, users: 1}
	err := c.write(d, workDir)
	if err == nil && c.Mount {
		err = d.attach(c.Disks.Path(name))
	}
	if err == nil {
		err = d.checked.Check(c.Disks.Path(name), func() error { return nil })
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.drives[name] = d; err != nil {
		d.users = 0
		c.retire(d)
		return nil, err
	}
	return d, nil
}

func (c *Cache) write(d *drive, workDir string) error {
	tree := layer.NewTree()
	// For each layer: its file, where each entry starts in that, and where it starts itself. The last bound is the end.
	files, starts, bounds := make([]*os.File, len(d.layers)), make([][]int64, len(d.layers)), make([]int64, len(d.layers)+1)
	for i, l := range d.layers {
		var err error
		if files[i], err = os.Open(c.Disks.Path(l.name)); err != nil {
			return err
		}
		defer files[i].Close()
		index, err := readIndex(files[i])
		if err == nil {
			err = tree.Apply(index)
		}
		if err != nil {
			return err
		}
		starts[i], bounds[i+1] = erofs.Lay(index)
		bounds[i+1] += bounds[i]
	}
	end := bounds[len(d.layers)]
	prepare(tree, workDir)
	head := erofs.Head(tree.Root, func(n *layer.Node) int64 { return bounds[n.Layer] + starts[n.Layer][n.Position] }, end)
	if err := c.reserve(int64(len(head))); err != nil {
		return err
	}
	d.head = int64(len(head))

	if err := os.MkdirAll(path.Dir(c.Disks.Path(d.Name)), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(c.Disks.Path(d.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	defer out.Close()
	// Readable by each machine's uid, in whose jail it is mounted.
	if err := errors.Join(out.Chmod(0o444), out.Truncate(d.head+end)); err != nil {
		return err
	}
	for i, file := range files {
		clone := unix.FileCloneRange{Src_fd: int64(file.Fd()), Src_length: uint64(bounds[i+1] - bounds[i]), Dest_offset: uint64(d.head + bounds[i])}
		if clone.Src_length == 0 { // Which would mean all.
			continue
		} else if err := unix.IoctlFileCloneRange(int(out.Fd()), &clone); err != nil {
			return fmt.Errorf("clone a layer: %w", err)
		}
	}
	_, err = out.Write(head)
	return errors.Join(err, out.Close())
}

// prepare gives an image what Docker gives a container: places to mount on, no identity of its own, and its WORKDIR.
func prepare(tree *layer.Tree, workDir string) {
	top := tree.Root.Children
	for _, name := range []string{"dev", "proc", "sys"} {
		top[name] = layer.NewDir(0o755)
	}
	for name, mode := range map[string]uint32{"etc": 0o755, "tmp": 0o1777} {
		if top[name] == nil {
			top[name] = layer.NewDir(mode)
		}
	}
	if _, etc, _ := tree.Resolve("etc"); etc != nil {
		for _, name := range layer.IdentityFiles {
			delete(etc.Children, path.Base(name))
		}
	}
	if at, found, err := tree.Resolve(workDir); err == nil && found == nil && layer.CheckPath(at) == nil {
		_ = tree.Apply(layer.Index{{Path: at, Kind: layer.Dir, Mode: 0o755}})
	}
}

func (d *drive) attach(file string) error {
	image, err := os.Open(file)
	if err != nil {
		return err
	}
	defer image.Close()
	device, err := disk.Attach(image)
	if err != nil {
		return err
	}
	d.Device, d.held = device.Name(), append(d.held, device)
	mount, err := disk.MountDrive(d.Device)
	if err == nil {
		d.held = append(d.held, mount)
	}
	return err
}

// leave ends one use of d, which may be nil. The caller holds mu.
func (c *Cache) leave(d *drive) {
	if d == nil {
		return
	}
	if d.users, d.lastUsed = d.users-1, time.Now(); d.users == 0 && c.drives[d.Name] != d {
		d.close()
	}
	var oldest *drive
	idle := 0
	for _, other := range c.drives {
		if other.users > 0 {
			continue
		}
		if idle++; oldest == nil || other.lastUsed.Before(oldest.lastUsed) {
			oldest = other
		}
	}
	if idle > idleDrives {
		c.retire(oldest)
	}
}

// retire keeps new boxes from d. The caller holds mu.
func (c *Cache) retire(d *drive) {
	delete(c.drives, d.Name)
	_ = os.Remove(c.Disks.Path(d.Name))
	// Its device stays while it has users: a box that is starting goes by the number, which could become another org's.
	if c.used -= d.head; d.users == 0 {
		d.close()
	}
}

func (d *drive) close() {
	for _, f := range d.held {
		f.Close()
	}
	d.held = nil
}
