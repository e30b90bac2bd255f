package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
)

const (
	blockSize = 4096
	// The names carry the versions of the layouts.
	poolFile    = "pool-v1.xfs"
	imageSuffix = ".v1.ext4"
	// maxBlanks bounds the empty images, one for each disk size in use, that are kept to clone from.
	maxBlanks = 32
)

// ErrFull means that the host has no room for a disk of the size asked for.
var ErrFull = errors.New("not enough free disk space")

// Pool holds disk images on a filesystem that can clone them. Images are sparse: they take what is written.
type Pool struct {
	host string
	dir  *os.File
	// device is the loop device of a pool that is an image.
	device string

	mu     sync.Mutex
	blanks map[int32]*os.File
}

// OpenPool opens the pool in dir. Where dir's filesystem has no reflinks, the pool is an xfs image in it.
func OpenPool(ctx context.Context, dir string) (*Pool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	p := &Pool{host: dir, blanks: map[int32]*os.File{}}
	var err error
	if _, absent := os.Stat(filepath.Join(dir, poolFile)); absent != nil && CanClone(dir) {
		p.dir, err = os.Open(dir)
	} else {
		err = p.mountImage(ctx, filepath.Join(dir, poolFile))
	}
	if err != nil {
		return nil, fmt.Errorf("open the disk pool in %s: %w", dir, err)
	}
	return p, nil
}

func tempFile(dir string) (*os.File, error) { return os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600) }

// CanClone reports whether dir's filesystem has reflinks.
func CanClone(dir string) bool {
	from, fromErr := tempFile(dir)
	to, toErr := tempFile(dir)
	defer from.Close()
	defer to.Close()
	return fromErr == nil && toErr == nil && unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
}

func (p *Pool) mountImage(ctx context.Context, path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := formatPool(ctx, path); err != nil {
			return err
		}
	}
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	// Running sandboxes keep the pool mounted. Mounting the same device again joins them; a second would corrupt it.
	device, err := attached(image)
	if device == nil && err == nil {
		device, err = Attach(image)
	}
	if err != nil {
		return err
	}
	defer device.Close()
	p.device = device.Name()
	p.dir, err = p.Mount()
	return err
}

// Mount returns a new mount of the pool's directory, attached nowhere, from which single files can be bound.
func (p *Pool) Mount() (*os.File, error) {
	if p.device != "" {
		// discard gives freed blocks back to the host. nouuid lets a copy of a data directory run beside it.
		return Mount("xfs", unix.MOUNT_ATTR_NOATIME, "source="+p.device, "discard", "nouuid")
	}
	fd, err := unix.OpenTree(int(p.dir.Fd()), "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("mount the disk pool: %w", err)
	}
	// The copy of a shared mount would pass on what is mounted in it.
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Propagation: unix.MS_PRIVATE}); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("mount the disk pool: %w", err)
	}
	return os.NewFile(uintptr(fd), p.host), nil
}

func formatPool(ctx context.Context, path string) error {
	temp := path + ".new"
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	f, err := os.OpenFile(temp, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	// A tenth is left to the host, so that full sandboxes don't fill it.
	size := min(Free(filepath.Dir(path))/10*9, 8<<40) / limits.MiB * limits.MiB
	if size < 512*limits.MiB {
		return fmt.Errorf("%w: %d MiB", ErrFull, size/limits.MiB)
	}
	if err := f.Truncate(size); err != nil {
		return err
	}
	if err := Run(ctx, "xfsprogs", "mkfs.xfs", "-q", "-m", "reflink=1", "-s", "size=4096", "-l", "size=64m", temp); err != nil {
		return err
	}
	return errors.Join(f.Sync(), os.Rename(temp, path))
}

// Free returns the bytes left on dir's filesystem.
func Free(dir string) int64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * stat.Bsize
}

// Find returns the path of a program from a Debian package, which root's PATH may lack the directory of.
func Find(pkg, program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		if path, err = exec.LookPath("/usr/sbin/" + program); err != nil {
			return "", fmt.Errorf("%s is missing: install %s", program, pkg)
		}
	}
	return path, nil
}

// Run runs a program that Find finds.
func Run(ctx context.Context, pkg, program string, args ...string) error {
	path, err := Find(pkg, program)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(out))
	}
	return nil
}

// Path names a file in the pool, for a runtime that keeps more there than images.
func (p *Pool) Path(name string) string { return filepath.Join(Path(p.dir), name) }

// ImageName returns the name of an image in its pool.
func ImageName(id string) string { return id + imageSuffix }

func (p *Pool) path(id string) string { return p.Path(ImageName(id)) }

// Room returns how many more bytes the pool can take.
func (p *Pool) Room() int64 { return min(Free(Path(p.dir)), Free(p.host)) }

// Capacity returns how many it can take in all.
func (p *Pool) Capacity() int64 {
	var stat unix.Statfs_t
	_ = unix.Fstatfs(int(p.dir.Fd()), &stat)
	return int64(stat.Blocks) * stat.Bsize
}

// Create makes an empty ext4 image, and returns it as Open does.
func (p *Pool) Create(ctx context.Context, id string, sizeMiB int32) (*os.File, error) {
	if room := p.Room() / limits.MiB; room < int64(sizeMiB) {
		return nil, fmt.Errorf("%w: %d MiB", ErrFull, room)
	}
	image, err := os.OpenFile(p.path(id), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unix.Flock(int(image.Fd()), unix.LOCK_EX), p.cloneBlank(ctx, image, sizeMiB)); err != nil {
		return nil, errors.Join(err, image.Close(), p.Remove(id))
	}
	return image, nil
}

func (p *Pool) cloneBlank(ctx context.Context, image *os.File, sizeMiB int32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blanks[sizeMiB] == nil {
		for size, blank := range p.blanks {
			if len(p.blanks) >= maxBlanks {
				blank.Close()
				delete(p.blanks, size)
			}
		}
		blank, err := p.formatBlank(ctx, sizeMiB)
		if err != nil {
			return err
		}
		p.blanks[sizeMiB] = blank
	}
	return unix.IoctlFileClone(int(image.Fd()), int(p.blanks[sizeMiB].Fd()))
}

// formatBlank returns an image without a name, so nothing has to clean it up.
func (p *Pool) formatBlank(ctx context.Context, sizeMiB int32) (*os.File, error) {
	blank, err := tempFile(Path(p.dir))
	if err != nil {
		return nil, err
	}
	if err = blank.Truncate(int64(sizeMiB) * limits.MiB); err == nil {
		// The image starts as zeros, so inode tables and the journal need no clearing. One inode to 8 KiB suits node_modules.
		err = Run(ctx, "e2fsprogs", "mkfs.ext4", "-q", "-F", "-b", strconv.Itoa(blockSize), "-m", "0", "-i", "8192", "-I", "256",
			"-O", "^resize_inode,sparse_super2", "-J", "size="+strconv.Itoa(int(min(max(sizeMiB/128, 4), 64))),
			"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", Path(blank))
	}
	if err != nil {
		blank.Close()
		return nil, err
	}
	return blank, nil
}

// Open opens an image, once nothing else has it. A loop device holds the open file, and so its lock,
// until the last mount is gone: two filesystems never write one image.
func (p *Pool) Open(ctx context.Context, id string) (*os.File, error) {
	image, err := os.OpenFile(p.path(id), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for unix.Flock(int(image.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		select {
		case <-ctx.Done():
			image.Close()
			return nil, fmt.Errorf("the disk of %s is still in use: %w", id, ctx.Err())
		case <-time.After(time.Millisecond):
		}
	}
	return image, nil
}

// Settle waits until an image's last filesystem has written all that it had, and let go of it.
func (p *Pool) Settle(ctx context.Context, id string) error {
	image, err := p.Open(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return image.Close()
}

// Close lets go of the pool. It stays mounted for as long as sandboxes use it.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, blank := range p.blanks {
		blank.Close()
	}
	return p.dir.Close()
}
