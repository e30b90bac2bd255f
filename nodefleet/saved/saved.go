// Package saved keeps a node's copies of snapshots: of pauses, forks and volumes too.
//
// A snapshot has one or two parts, each a directory of the disk pool whose files never change. A part appears whole or
// not at all. Its files are sparse, and share their blocks with the disks that they are clones of.
package saved

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/keyed"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
)

// The parts. Files can be used without Memory.
const (
	Files  = "files"
	Memory = "memory"
)

const (
	// top's name carries the layout's version.
	top      = "saved.v1"
	sumsFile = "sums.json"
)

// ErrUnsound means that a part is not here, or is damaged.
var ErrUnsound = errors.New("no sound copy")

// entry describes a file of a part. A clone of a disk has no Sum until it is first read: that may take minutes.
type entry struct {
	Size int64         `json:"size"`
	Sum  *checksum.Sum `json:"crc32c,omitempty"`
}

// Shelf holds the snapshots of one disk pool.
type Shelf struct {
	disks *disk.Pool
	// turns are by a part's directory, and guard its stamps.
	turns keyed.Turns[string]

	mu     sync.Mutex
	stamps map[string]*checksum.Stamps
	// since has when this process learnt of each snapshot.
	since map[string]time.Time
}

// Open takes over what an earlier node left, and removes what it had not finished.
func Open(disks *disk.Pool) (*Shelf, error) {
	s := &Shelf{disks: disks, stamps: map[string]*checksum.Stamps{}, since: map[string]time.Time{}}
	if err := os.MkdirAll(disks.Path(top), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(disks.Path(top))
	for _, e := range entries {
		if id, part, _ := strings.Cut(e.Name(), "."); part == Files || part == Memory {
			s.since[id] = time.Now()
		} else {
			err = errors.Join(err, os.RemoveAll(disks.Path(path.Join(top, e.Name()))))
		}
	}
	return s, err
}

// Dir names a part's directory in the pool.
func Dir(id, part string) string { return path.Join(top, id+"."+part) }

func (s *Shelf) spare() string { return s.disks.Path(path.Join(top, ids.New()+".spare")) }

// Ages returns how long this process has known each snapshot.
func (s *Shelf) Ages() map[string]float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	ages := make(map[string]float64, len(s.since))
	for id, since := range s.since {
		ages[id] = time.Since(since).Seconds()
	}
	return ages
}

// Len is that of Ages.
func (s *Shelf) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.since)
}

// Draft is a part that is being made.
type Draft struct {
	// Path is the directory to put its files in.
	Path     string
	shelf    *Shelf
	id, part string
	sums     map[string]*checksum.Sum
}

// Begin returns a draft, which the caller must Abandon in the end.
func (s *Shelf) Begin(id, part string) (*Draft, error) {
	if !ids.Valid(id) || part != Files && part != Memory {
		return nil, fmt.Errorf("%.40q has no part %.40q", id, part)
	}
	d := &Draft{Path: s.spare(), shelf: s, id: id, part: part, sums: map[string]*checksum.Sum{}}
	return d, os.Mkdir(d.Path, 0o700)
}

// Abandon removes the draft, unless it has been committed.
func (d *Draft) Abandon() { _ = os.RemoveAll(d.Path) }

// Commit puts the draft in place of any earlier copy. If durable, it then survives a crash of the host.
func (d *Draft) Commit(durable bool) error {
	files, err := os.ReadDir(d.Path)
	if err != nil {
		return err
	}
	entries := map[string]entry{}
	for _, file := range files {
		if entries[file.Name()], err = d.seal(file.Name(), durable); err != nil {
			return err
		}
	}
	data, _ := json.Marshal(entries)
	if durable {
		err = safefile.Write(filepath.Join(d.Path, sumsFile), data)
	} else {
		err = os.WriteFile(filepath.Join(d.Path, sumsFile), data, 0o600)
	}
	if err != nil {
		return err
	}

	s, dir := d.shelf, Dir(d.id, d.part)
	done, _ := s.turns.Take(context.Background(), dir)
	defer done()
	// In one step, as two replicas may send the same part while a sandbox starts from it. Abandon removes the earlier copy.
	if unix.Renameat2(unix.AT_FDCWD, d.Path, unix.AT_FDCWD, s.disks.Path(dir), unix.RENAME_EXCHANGE) != nil {
		if err := errors.Join(s.unlink(dir), os.Rename(d.Path, s.disks.Path(dir))); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.since[d.id] = time.Now()
	s.mu.Unlock()
	for name := range entries {
		s.trust(dir, name)
	}
	if durable {
		return safefile.Sync(s.disks.Path(top))
	}
	return nil
}

func (d *Draft) seal(name string, durable bool) (e entry, err error) {
	f, err := os.Open(filepath.Join(d.Path, name))
	if err != nil {
		return e, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return e, err
	}
	if e.Size, e.Sum = info.Size(), d.sums[name]; e.Sum == nil && !strings.HasSuffix(name, DiskSuffix) {
		e.Sum = new(checksum.Sum)
		*e.Sum, err = checksum.Of(f, e.Size)
	}
	// A machine's uid reads them, in a jail that has no others.
	if err = errors.Join(err, f.Chmod(0o444)); err == nil && durable {
		err = f.Sync()
	}
	return e, err
}

// DiskSuffix ends the name of a file that is a disk.
const DiskSuffix = ".ext4"

func (s *Shelf) stampsOf(dir string) *checksum.Stamps {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stamps[dir] == nil {
		s.stamps[dir] = &checksum.Stamps{}
	}
	return s.stamps[dir]
}

func (s *Shelf) trust(dir, name string) {
	_ = s.stampsOf(dir).Check(s.disks.Path(path.Join(dir, name)), func() error { return nil })
}

func (s *Shelf) entries(dir string) (entries map[string]entry, err error) {
	data, err := os.ReadFile(s.disks.Path(path.Join(dir, sumsFile)))
	if err == nil {
		err = json.Unmarshal(data, &entries)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsound, err)
	}
	return entries, nil
}

// Check returns ErrUnsound unless a part is here and as it was written. A damaged one is left: it may be the only one.
func (s *Shelf) Check(ctx context.Context, id, part string) error {
	dir := Dir(id, part)
	done, err := s.turns.Take(ctx, dir)
	if err != nil {
		return err
	}
	defer done()
	entries, err := s.entries(dir)
	for name, want := range entries {
		file := s.disks.Path(path.Join(dir, name))
		if err := s.stampsOf(dir).Check(file, func() error { return verify(file, want) }); err != nil {
			return fmt.Errorf("%w: %w", ErrUnsound, err)
		}
	}
	return err
}

func verify(file string, want entry) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	var sum checksum.Sum
	if err == nil && want.Sum != nil {
		sum, err = checksum.Of(f, want.Size)
	}
	if err == nil && (info.Size() != want.Size || want.Sum != nil && sum != *want.Sum) {
		err = fmt.Errorf("%s is damaged", filepath.Base(file))
	}
	return err
}

// Remove deletes a snapshot. Boxes keep what they have cloned or mapped of it.
func (s *Shelf) Remove(id string) error {
	if !ids.Valid(id) {
		return nil
	}
	for _, part := range []string{Files, Memory} {
		done, _ := s.turns.Take(context.Background(), Dir(id, part))
		err := s.unlink(Dir(id, part))
		if done(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.since, id)
	return nil
}

// unlink renames first, so that a killed node leaves no half of a part under its name.
func (s *Shelf) unlink(dir string) error {
	s.mu.Lock()
	delete(s.stamps, dir)
	s.mu.Unlock()
	gone := s.spare()
	if err := os.Rename(s.disks.Path(dir), gone); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		// A full disk has no room for another name.
		gone = s.disks.Path(dir)
	}
	return os.RemoveAll(gone)
}
