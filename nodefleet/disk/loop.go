// Package disk makes and mounts the image files that hold sandboxes' writable state.
//
// No mount is ever attached to the host's tree, and every loop device clears itself when its last user goes.
// So however a process dies, the kernel frees both.
package disk

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Path names an open file, for calls and programs that take no descriptor.
func Path(f *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd()) }

// picking keeps this process's starts from all choosing the same free device.
var picking sync.Mutex

// lately has the inode that this process last attached to each device, which spares it a search of all. Picking guards it.
var lately = map[string]uint64{}

func inode(f *os.File) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &stat)
	return stat.Ino
}

// Attach returns an open loop device for image.
func Attach(image *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: Hutch needs loop devices (modprobe loop)", err)
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: blockSize}
	// Direct I/O keeps the host from caching each block twice.
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO
	picking.Lock()
	defer picking.Unlock()
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a loop device: %w", err)
		}
		device, err := os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				lately[device.Name()] = inode(image)
				return device, nil
			}
			device.Close()
		}
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return nil, fmt.Errorf("attach loop device %d: %w", number, err)
		}
		// Another process took it.
	}
	return nil, errors.New("no loop device stayed free for long enough")
}

// attached returns the open loop device that image is attached to, or nil.
func attached(image *os.File) (*os.File, error) {
	var want unix.Stat_t
	if err := unix.Fstat(int(image.Fd()), &want); err != nil {
		return nil, err
	}
	try := func(name string) *os.File {
		device, err := os.OpenFile(name, os.O_RDWR, 0)
		if err != nil {
			return nil // It is clearing.
		}
		if info, err := unix.IoctlLoopGetStatus64(int(device.Fd())); err == nil && info.Device == want.Dev && info.Inode == want.Ino {
			return device
		}
		device.Close()
		return nil
	}
	picking.Lock()
	known := maps.Clone(lately)
	picking.Unlock()
	for name, ino := range known {
		if ino != want.Ino {
			continue
		} else if device := try(name); device != nil {
			return device, nil
		}
	}
	files, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range files {
		if backing, _ := os.ReadFile(file); !strings.Contains(string(backing), filepath.Base(image.Name())) {
			continue
		} else if device := try("/dev/" + strings.Split(file, "/")[3]); device != nil {
			return device, nil
		}
	}
	return nil, err
}

// MountDrive is Mount for a template's EROFS image. All mounts of one device share their cache.
func MountDrive(device string) (*os.File, error) {
	return Mount("erofs", unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV, "source="+device, "ro")
}

// Mount returns a new mount that is attached nowhere. An option is "name" or "name=value".
func Mount(kind string, attributes int, options ...string) (*os.File, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("this kernel can't mount %s: %w", kind, err)
	}
	defer unix.Close(config)
	for _, option := range options {
		if name, value, ok := strings.Cut(option, "="); ok {
			err = unix.FsconfigSetString(config, name, value)
		} else {
			err = unix.FsconfigSetFlag(config, name)
		}
		if err != nil {
			return nil, fmt.Errorf("mount %s with %s: %w", kind, option, err)
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, fmt.Errorf("mount %s: %w", kind, err)
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", kind, err)
	}
	return os.NewFile(uintptr(fd), kind), nil
}
