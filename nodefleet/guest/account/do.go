package account

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Do runs fn with u's rights to files, on this goroutine alone.
func (u *User) Do(fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() {
		// Root can always go back, as it stays the real user.
		_ = setEffective(unix.SYS_SETRESUID, 0)
		_ = setIDs(0, 0, nil)
	}()
	if err := setIDs(u.UID, u.GID, u.Groups); err != nil {
		return err
	}
	return fn()
}

// setIDs makes raw calls, as the library's would change every thread. It sets the effective ids,
// since gVisor has no separate ones for files.
func setIDs(uid, gid uint32, groups []uint32) error {
	_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0)
	if errno != 0 {
		return errno
	}
	if err := setEffective(unix.SYS_SETRESGID, gid); err != nil {
		return err
	}
	return setEffective(unix.SYS_SETRESUID, uid)
}

func setEffective(trap uintptr, id uint32) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(trap, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
