package backup

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/safefile"
)

// directory is a backup's, while its lock is held. No name in it, and no link, leads outside.
type directory struct {
	*os.Root
	lock *os.File
}

func checkPath(dir string) error {
	if strings.TrimSpace(dir) == "" || strings.Contains(dir, "://") {
		return fmt.Errorf("a backup is a directory on this host, not %q: copy it elsewhere afterwards", dir)
	}
	return nil
}

// openToWrite takes only a directory that is empty or a backup's, as it will delete from it.
func openToWrite(dir string) (*directory, error) {
	if err := checkPath(dir); err != nil {
		return nil, err
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" })
	_, notOurs := readManifest(dir)
	if len(entries) > 0 && notOurs != nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == lockName }) {
		return nil, fmt.Errorf("%s has %q in it, and is not a backup's: name a directory that is empty, or new", dir, entries[0].Name())
	}
	return open(dir, os.O_CREATE, unix.LOCK_EX)
}

// openToRead writes nothing, so that it works on a medium that is read-only.
func openToRead(dir string) (*directory, error) {
	if err := checkPath(dir); err != nil {
		return nil, err
	}
	return open(dir, 0, unix.LOCK_SH)
}

func open(dir string, create, how int) (_ *directory, err error) {
	d := &directory{}
	if d.Root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if d.lock, err = d.OpenFile(lockName, os.O_RDONLY|create, 0o600); errors.Is(err, fs.ErrNotExist) && create == 0 {
		return d, nil
	} else if err == nil {
		if err = unix.Flock(int(d.lock.Fd()), how|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
			err = fmt.Errorf("another backup or restore is using %s: wait until it has ended", dir)
		}
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *directory) close() {
	if d.lock != nil {
		d.lock.Close()
	}
	d.Close()
}

// hash returns a file's SHA-256.
func (d *directory) hash(name string) (string, error) {
	f, err := d.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

// write replaces a file only once fill has written all of it, and returns its SHA-256. The new name is durable after syncDirs.
func (d *directory) write(name string, fill func(io.Writer) error) (string, error) {
	if err := d.MkdirAll(path.Dir(name), 0o700); err != nil {
		return "", err
	}
	f, err := d.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	h := sha256.New()
	if err := errors.Join(fill(io.MultiWriter(f, h)), f.Sync(), f.Close()); err != nil {
		_ = d.Remove(name + ".new")
		return "", err
	}
	return fmt.Sprintf("%x", h.Sum(nil)), d.Rename(name+".new", name)
}

func (d *directory) syncDirs() error {
	return fs.WalkDir(d.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "lost+found" {
			return fs.SkipDir
		} else if err != nil || !entry.IsDir() {
			return err
		}
		return safefile.Sync(filepath.Join(d.Name(), name))
	})
}

// lines calls each for every line of a file.
func (d *directory) lines(name string, each func(string) error) error {
	f, err := d.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() {
		if err := each(lines.Text()); err != nil {
			return err
		}
	}
	return lines.Err()
}

// object is a line of an index.
type object struct{ location, sha256 string }

func (o object) file() string { return objectsDir + "/" + o.location }

func (o object) line() string { return o.sha256 + "  " + o.file() + "\n" }

func parseObject(line string) (o object, ok bool) {
	o.sha256, o.location, ok = strings.Cut(line, "  "+objectsDir+"/")
	return o, ok && fs.ValidPath(o.location)
}
