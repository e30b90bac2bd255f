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
	defer setFileIDs(0, 0, nil) //nolint:errcheck // Root can always go back.
	if err := setFileIDs(u.UID, u.GID, u.Groups); err != nil {
		return err
	}
	return fn()
}

// setFileIDs makes raw calls, as the library's would change every thread.
func setFileIDs(uid, gid uint32, groups []uint32) error {
	_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0)
	if errno != 0 {
		return errno
	}
	if err := unix.Setfsgid(int(gid)); err != nil {
		return err
	}
	return unix.Setfsuid(int(uid))
}
