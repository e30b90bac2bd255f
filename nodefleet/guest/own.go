package guest

import (
	"errors"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// own answers OpOwn.
func own(users *account.Book, in *call.Call) error {
	user, err := users.Find("")
	if err != nil {
		return err
	}
	if err := unix.Mkdir(in.Path, 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	// A new volume's. It would keep `git clone` and initdb from using the directory.
	_ = unix.Rmdir(in.Path + "/lost+found")
	return unix.Lchown(in.Path, int(user.UID), int(user.GID))
}
