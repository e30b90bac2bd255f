// Package workspace lists, reads and replaces the files of a workspace, in the formats of package tree.
//
// The agent is root, and the workload may be changing the tree. So each name is opened relative to its directory, no
// symlink is followed, no other mount is entered, and nothing waits for a pipe.
package workspace

import (
	"errors"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/nodefleet/guest/account"
)

// Service answers the calls about a workspace.
type Service struct {
	users *account.Book
	// mu is held for all of a scan or a fill, which also bounds their memory.
	mu     sync.Mutex
	hashes cache
}

// New returns a service that fills for the default user of users.
func New(users *account.Book) *Service { return &Service{users: users} }

// failure explains an errno that was met at name, below top. Other errors pass.
func failure(err error, verb, top, name string) error {
	errno, ok := err.(unix.Errno) //nolint:errorlint // One that is wrapped is the connection's, or has been explained.
	if !ok {
		return err
	}
	code := fault.FileError
	if errors.Is(errno, unix.ENOSPC) || errors.Is(errno, unix.EDQUOT) {
		code = fault.OutOfDisk
	}
	return fault.New(code, "can't %s %s: %v", verb, printable(path.Join(top, name)), errno).Wrap(errno)
}

func printable(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
