// Package account finds a sandbox's users, and acts as them.
package account

import (
	"bufio"
	"cmp"
	"io"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
)

const (
	// maxID is the highest uid and gid that a sandbox has.
	maxID     = 65535
	maxGroups = 1024
)

// User is who a command or a file call acts as, and where.
type User struct {
	Name, Home, Shell string
	UID, GID          uint32
	Groups            []uint32
	// Dir is where commands and relative paths start.
	Dir string

	unlisted bool
}

// Abs returns the absolute form of a path given for u.
func (u *User) Abs(name string) string {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(u.Home, name[1:])
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join(u.Dir, name)
}

// Book looks users up in the sandbox's own files, as they are now.
type Book struct {
	image guestproto.Image
	// fallback is the image's user as it was at boot, for when the workload has wrecked /etc/passwd.
	fallback *User
}

// NewBook returns the users of a sandbox made from image.
func NewBook(image guestproto.Image) *Book {
	b := &Book{image: image}
	b.fallback, _ = b.Find("")
	return b
}

// Find takes a name, a uid or "user:group". The default is the image's user, else root.
func (b *Book) Find(spec string) (*User, error) {
	isDefault := spec == ""
	if isDefault {
		spec = b.image.User
	}
	u, err := lookup(spec, table("/etc/passwd"), table("/etc/group"))
	if err != nil {
		if !isDefault || b.fallback == nil {
			return nil, err
		}
		u = new(*b.fallback)
	} else if isDefault {
		u.asInDocker(spec)
	}
	u.Dir = "/"
	for _, dir := range []string{b.image.WorkDir, u.Home} {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			u.Dir = dir
			break
		}
	}
	return u, nil
}

// asInDocker gives an image's USER the groups that Docker would: only the one that it names, and root's for a bare
// uid that /etc/passwd lacks.
func (u *User) asInDocker(spec string) {
	if _, group, _ := strings.Cut(spec, ":"); group != "" {
		u.Groups = u.Groups[:1]
	} else if u.unlisted {
		u.GID, u.Groups = 0, []uint32{0}
	}
}

func lookup(spec string, passwd, groups rows) (*User, error) {
	name, group, _ := strings.Cut(spec, ":")
	u := findUser(name, passwd)
	if u == nil {
		return nil, fault.New(fault.UserNotFound, "the sandbox has no user %q", name)
	}
	gid, found := parseID(group)
	for row := range groups {
		id, ok := listedID(row[2])
		if ok && !found && row[0] == group {
			gid, found = id, true
		}
		for member := range strings.SplitSeq(row[3], ",") {
			if ok && member == u.Name && len(u.Groups) < maxGroups {
				u.Groups = append(u.Groups, id)
			}
		}
	}
	if group != "" && !found {
		return nil, fault.New(fault.UserNotFound, "the sandbox has no group %q", group)
	} else if group != "" {
		u.GID = gid
	}
	u.Groups = slices.Insert(slices.DeleteFunc(u.Groups, func(id uint32) bool { return id == u.GID }), 0, u.GID)
	return u, nil
}

func findUser(name string, passwd rows) *User {
	if name == "" {
		name = "0"
	}
	for row := range passwd {
		if row[0] != name && row[2] != name {
			continue
		}
		uid, uidOK := listedID(row[2])
		gid, gidOK := listedID(row[3])
		if uidOK && gidOK {
			return &User{Name: row[0], UID: uid, GID: gid, Home: cmp.Or(row[5], "/"), Shell: row[6]}
		}
	}
	if name == "root" || name == "0" {
		return &User{Name: "root", Home: "/root"}
	}
	if uid, ok := parseID(name); ok {
		return &User{Name: name, UID: uid, GID: uid, Home: "/", unlisted: true}
	}
	return nil
}

func parseID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	return uint32(id), err == nil && id <= maxID
}

// listedID takes an id beyond the sandbox's for nobody's, which has that one's files too.
func listedID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	if id > maxID {
		id = maxID - 1
	}
	return uint32(id), err == nil
}

// rows are the lines of a colon-separated file, one at a time: the workload decides how many there are.
type rows = iter.Seq[[7]string]

// table reads a file. The workload may have put a pipe, a huge file or a link to the agent's own /proc there,
// so only the start of a regular file on the sandbox's disk counts.
func table(name string) rows {
	return func(yield func([7]string) bool) {
		fd, err := Open(name, unix.O_NONBLOCK, unix.RESOLVE_NO_XDEV)
		if err != nil {
			return
		}
		defer unix.Close(fd)
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			parseTable(io.LimitReader(descriptor(fd), min(stat.Size, limits.MiB)))(yield)
		}
	}
}

// descriptor is read without an os.File, whose set-up costs each command system calls that are dear under gVisor.
type descriptor int

func (fd descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n <= 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return n, nil
}

func parseTable(text io.Reader) rows {
	return func(yield func([7]string) bool) {
		for lines := bufio.NewScanner(text); lines.Scan(); {
			var row [7]string
			rest := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\uFEFF"))
			for i := range row {
				row[i], rest, _ = strings.Cut(rest, ":")
			}
			if row[0] != "" && !yield(row) {
				return
			}
		}
	}
}
