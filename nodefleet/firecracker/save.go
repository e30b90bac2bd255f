package firecracker

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	ops "github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
)

// scratch returns the two files that the VMM writes snapshots to. They have to be in its jail from the start.
func (s *start) scratch() (shares []share, err error) {
	dir := disk.ScratchDir(s.spec.ID)
	err = errors.Join(os.RemoveAll(s.spec.Disks.Path(dir)), os.Mkdir(s.spec.Disks.Path(dir), 0o700))
	for _, name := range []string{nextStateFile, nextMemoryFile} {
		shares = append(shares, share{name, inPool(dir + "/" + name), true})
		err = errors.Join(err, os.WriteFile(s.spec.Disks.Path(dir+"/"+name), nil, 0o600))
	}
	return shares, err
}

// Save implements box.Saver. The VMM writes only the pages that have changed, over a clone of the memory that it was
// restored from. So a snapshot shares all other blocks with the one before.
func (m *machine) Save(ctx context.Context, dir string) error {
	if err := m.write(ctx, dir); err != nil {
		return err
	}
	drive, err := os.ReadFile(filepath.Join(m.Dir, driveFile))
	if err != nil {
		return err
	}
	layout, err := layoutOf(string(drive))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, layoutFile), []byte(layout), 0o600)
}

// write saves the machine in dir or, if that is empty, only in its scratch files.
func (m *machine) write(ctx context.Context, dir string) error {
	state, err := m.open(nextStateFile, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer state.Close()
	memory, err := m.open(nextMemoryFile, unix.O_RDWR)
	if err != nil {
		return err
	}
	defer memory.Close()
	if size, _ := memory.Seek(0, io.SeekEnd); size == 0 {
		base, err := m.open(memoryFile, unix.O_RDONLY)
		if err == nil {
			err = errors.Join(unix.IoctlFileClone(int(memory.Fd()), int(base.Fd())), base.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // It has none if it was booted.
			return fmt.Errorf("clone the memory that the machine started with: %w", err)
		}
	}
	err = m.api().snapshot(ctx)
	if m.reset = err == nil; err != nil || dir == "" {
		return err
	}
	return errors.Join(disk.CloneTo(filepath.Join(dir, stateFile), state), disk.CloneTo(filepath.Join(dir, memoryFile), memory))
}

// Continue implements box.Saver.
func (m *machine) Continue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*cell.BootPatience) // It may still be writing for a killed node.
	defer cancel()
	info, err := m.api().DescribeInstance(ops.NewDescribeInstanceParamsWithContext(ctx))
	if err != nil || info.Payload.State == nil || *info.Payload.State != models.InstanceInfoStatePaused {
		return err
	}
	// After a resume, Firecracker delivers nothing over vsock until the guest has answered a reset, which only a
	// snapshot sends. It does so first, even if the rest fails.
	if !m.reset {
		_ = m.write(ctx, "")
	}
	m.reset = false
	return m.api().setState(ctx, models.VMStateResumed)
}

const (
	// driveFile, in a box's directory, has the path of its template's drive.
	driveFile = "drive.v1"
	// layoutFile, beside a memory image, stands for that drive's bytes, of which the guest has cached some.
	layoutFile = "layout"
)

var layouts sync.Map

// layoutOf tells drives apart. A tenant's is named after its bytes. Each host makes a built-in template's for itself.
func layoutOf(drive string) (string, error) {
	if strings.HasPrefix(drive, cell.PoolDir) {
		return drive, nil
	} else if known, ok := layouts.Load(drive); ok {
		return known.(string), nil
	}
	f, err := os.Open(drive)
	if err != nil {
		return "", err
	}
	defer f.Close()
	// Past the superblock, which has a random id and the time.
	const superblockEnd = 1024 + 128
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, io.NewSectionReader(f, superblockEnd, math.MaxInt64-superblockEnd))
	if err != nil {
		return "", err
	}
	known, _ := layouts.LoadOrStore(drive, fmt.Sprint(size, " ", sum.Sum32()))
	return known.(string), nil
}

// restoreSaved starts a machine from what Save wrote.
func (s *start) restoreSaved(ctx context.Context) error {
	want, err := os.ReadFile(s.spec.Disks.Path(s.spec.Memory + "/" + layoutFile))
	if err != nil {
		return err
	}
	if have, err := layoutOf(s.drive); err != nil {
		return err
	} else if have != string(want) {
		return errors.New("this host's drive of the template is not the one that the machine had")
	}
	return s.load(ctx, s.spec.Memory)
}
