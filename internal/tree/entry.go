// Package tree describes a directory's files, as a guest agent and the control plane tell each other of them.
//
// A listing has every entry below the directory, in the order of Compare. OpScan answers with one. OpFill takes the same
// encoding, with parents before their children but otherwise in any order, and each file's bytes after its entry.
// OpFetch has its own, in fetch.go. The agent imports this package, so it stays lean.
package tree

import (
	"cmp"
	"crypto/sha256"
	"strings"
)

// Type says what an entry is.
type Type byte

// The types. Their numbers are stored.
const (
	File Type = iota + 1
	Directory
	Symlink
)

// String returns the type's name in the API.
func (t Type) String() string {
	switch t {
	case File:
		return "file"
	case Directory:
		return "directory"
	case Symlink:
		return "symlink"
	}
	return "unknown"
}

// Permissions are the bits of a mode that are kept.
const Permissions = 0o777

// Entry is all that is kept of a file: no times, no owner, and nothing of its other hard links.
type Entry struct {
	// Path is relative, and need not be UTF-8.
	Path string
	Type Type
	Mode uint32
	// Size and SHA256 are a file's, and Target a symlink's. For other types they are zero.
	Size   int64
	SHA256 [sha256.Size]byte
	Target string
}

// Compare orders paths depth first, with the names in each directory sorted by their bytes.
func Compare(a, b string) int {
	switch i := shared(a, b); {
	case i == len(a) || i == len(b):
		return cmp.Compare(len(a), len(b))
	case a[i] == '/':
		return -1
	case b[i] == '/':
		return 1
	default:
		return cmp.Compare(a[i], b[i])
	}
}

// shared returns the length of the start that a and b have in common.
func shared(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// Split returns a path's directory, which is "" at the top, and its name.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// Below reports whether path is inside dir, at any depth. All is inside "".
func Below(path, dir string) bool {
	return dir == "" || len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}

var credentials = []string{".ssh", ".aws", ".netrc", ".git-credentials", ".npmrc"}

// Credential reports whether path is, or is inside, a usual place for credentials. No tree has such a path.
func Credential(path string) bool {
	parent := ""
	for name := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(name, ".") {
			for _, credential := range credentials {
				if strings.EqualFold(name, credential) {
					return true
				}
			}
		} else if strings.EqualFold(parent, ".config") && strings.EqualFold(name, "gh") {
			return true
		}
		parent = name
	}
	return false
}
