//go:build linux

// Package osthread runs code that changes the state of its thread: namespaces, cgroups, credentials.
package osthread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs fn on a thread that exits afterwards, taking whatever fn did to it along.
func Disposable(fn func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Go never ends the main thread. Holding it forces the second try elsewhere.
			defer runtime.UnlockOSThread()
			done <- Disposable(fn)
			return
		}
		done <- fn()
	}()
	return <-done
}

// PrivateMounts gives the calling thread a mount namespace whose changes don't reach the host's.
func PrivateMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
}
