package firecracker

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
)

const (
	// snapshotDir, in the disk pool, holds a directory SCOPE-KEY for each snapshot. The name carries the layout's version.
	snapshotDir = "templates.v1"
	// These bound what is kept, as each size that a tenant asks for makes a snapshot.
	maxSnapshots     = 32
	maxSnapshotBytes = 16 << 30
)

// snapshots are those of templates, in one disk pool. They are only a cache: a machine keeps what it has mapped
// of one that is removed.
type snapshots struct {
	fit fit

	mu    sync.Mutex
	byDir map[string]*snapshot
}

type snapshot struct {
	all   *snapshots
	disks *disk.Pool
	dir   string
	// making is held while it is looked for, or made.
	making sync.Mutex
	// checked is guarded by making.
	checked checksum.Stamps

	// These are guarded by all.mu.
	users    int
	bytes    int64
	lastUsed time.Time
	suspect  bool
}

// use returns the snapshot for spec, which build first makes in the given directory if need be.
func (c *snapshots) use(spec box.Spec, build func(dir string) error) (*snapshot, error) {
	s, err := c.hold(spec)
	if err != nil {
		return nil, err
	}
	if !s.making.TryLock() {
		spec.Aside(s.making.Lock)
	}
	defer s.making.Unlock()
	if c.fit.check(s.disks.Path(s.dir), &s.checked) != nil {
		s.unlink()
		temp := s.dir + ".new"
		if err = os.MkdirAll(s.disks.Path(temp), 0o700); err == nil {
			err = build(temp)
		}
		if err == nil {
			err = c.fit.record(s.disks.Path(temp))
		}
		if err == nil {
			err = os.Rename(s.disks.Path(temp), s.disks.Path(s.dir))
		}
		err = errors.Join(err, os.RemoveAll(s.disks.Path(temp)))
	}
	if err != nil {
		s.release(false)
		return nil, err
	}
	return s, nil
}

func dirOf(spec box.Spec) string {
	drive := cmp.Or(spec.Drive, &box.Drive{Scope: "builtin", Name: spec.RootFS})
	return path.Join(snapshotDir, drive.Scope+"-"+digest(drive.Name, spec.Image, spec.Size))
}

func (c *snapshots) has(spec box.Spec) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.load(spec.Disks) == nil && c.byDir[dirOf(spec)] != nil
}

func (c *snapshots) forget(disks *disk.Pool, scope string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.load(disks)
	for dir, s := range c.byDir {
		if !strings.HasPrefix(path.Base(dir), scope+"-") {
			continue
		} else if s.suspect = true; s.users == 0 {
			c.remove(s)
		}
	}
	return err
}

func (c *snapshots) hold(spec box.Spec) (*snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.load(spec.Disks); err != nil {
		return nil, err
	}
	dir := dirOf(spec)
	if c.byDir[dir] == nil {
		c.byDir[dir] = &snapshot{all: c, disks: spec.Disks, dir: dir}
	}
	c.byDir[dir].users++
	return c.byDir[dir], nil
}

// load takes over an earlier node's snapshots, and removes those that are unfinished or of no more use.
func (c *snapshots) load(disks *disk.Pool) error {
	if c.byDir != nil {
		return nil
	}
	entries, err := os.ReadDir(disks.Path(snapshotDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	found := map[string]*snapshot{}
	for _, entry := range entries {
		dir := path.Join(snapshotDir, entry.Name())
		if _, misfit := c.fit.read(disks.Path(dir)); misfit == nil && path.Ext(dir) == "" {
			found[dir] = &snapshot{all: c, disks: disks, dir: dir}
			found[dir].weigh()
		} else if err := os.RemoveAll(disks.Path(dir)); err != nil {
			return err
		}
	}
	c.byDir = found
	return nil
}

// release ends a use. A snapshot that failed to restore is made again, in case the fault was its own.
func (s *snapshot) release(failed bool) {
	c := s.all
	c.mu.Lock()
	defer c.mu.Unlock()
	s.users, s.lastUsed, s.suspect = s.users-1, time.Now(), s.suspect || failed
	if s.weigh(); s.suspect && s.users == 0 {
		c.remove(s)
	}
	for {
		var oldest *snapshot
		var bytes int64
		for _, other := range c.byDir {
			if bytes += other.bytes; other != s && other.users == 0 && (oldest == nil || other.lastUsed.Before(oldest.lastUsed)) {
				oldest = other
			}
		}
		if oldest == nil || len(c.byDir) <= maxSnapshots && bytes <= maxSnapshotBytes {
			return
		}
		c.remove(oldest)
	}
}

// weigh notes what the memory file, which is sparse, takes on disk.
func (s *snapshot) weigh() {
	var stat unix.Stat_t
	if s.bytes == 0 && unix.Stat(s.disks.Path(path.Join(s.dir, memoryFile)), &stat) == nil {
		s.bytes = stat.Blocks * 512
	}
}

func (c *snapshots) remove(s *snapshot) {
	delete(c.byDir, s.dir)
	s.unlink()
}

// unlink renames first, so that a killed node leaves no half of a snapshot under its name.
func (s *snapshot) unlink() {
	gone := s.disks.Path(s.dir + ".old")
	_ = os.Rename(s.disks.Path(s.dir), gone)
	_ = os.RemoveAll(gone)
}
