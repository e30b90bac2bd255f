package files

import (
	"strconv"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// Change answers OpChange.
func Change(in *call.Call, _ *account.User, name string) error {
	// An owner needs no right to read a file for this.
	fd, err := account.Open(name, unix.O_PATH, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if account.InProc(fd) {
		return unix.EACCES
	}
	// By descriptor, as the path may lead elsewhere by now.
	found := "/proc/self/fd/" + strconv.Itoa(fd)
	if in.Mode != nil {
		err = unix.Chmod(found, *in.Mode)
	}
	if in.ModifiedAt != nil && err == nil {
		err = unix.UtimesNano(found, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(*in.ModifiedAt)})
	}
	return err
}
