// Package layer reads the layers of OCI images, which anyone may have written, and stacks them as Docker does.
//
// It never touches a filesystem. A layer becomes a list of entries, and an image a tree of those, in memory.
package layer

import (
	"archive/tar"
	"bytes"
	"encoding/gob"
	"errors"
	"path"
	"time"

	"hutch.dev/hutch/internal/fault"
)

// Kind is a tar archive's type of entry, or one of the two that are written as special names.
type Kind byte

// The kinds.
const (
	File     Kind = tar.TypeReg
	Dir      Kind = tar.TypeDir
	Symlink  Kind = tar.TypeSymlink
	HardLink Kind = tar.TypeLink
	Pipe     Kind = tar.TypeFifo
	// Whiteout removes what lower layers have at its path, and Opaque all that they have in that directory.
	Whiteout Kind = 'w'
	Opaque   Kind = 'o'
)

const (
	// WhiteoutPrefix starts the name that a Whiteout is written under.
	WhiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// Entry is one checked entry of an archive.
type Entry struct {
	// Path is clean and relative. The root's is empty.
	Path           string
	Kind           Kind
	Mode, UID, GID uint32
	Size           int64
	Seconds        int64
	Nanos          int32
	// Link is a symlink's target as it was written, or the Path that a hard link shares.
	Link string
	// Xattrs are sorted.
	Xattrs []Xattr
	// Offset is where its header starts in the archive.
	Offset int64
}

// Xattr is an extended attribute.
type Xattr struct{ Name, Value string }

// Header returns what writes the entry to an archive.
func (e *Entry) Header() *tar.Header {
	h := &tar.Header{
		Name: e.Path, Typeflag: byte(e.Kind), Mode: int64(e.Mode), Uid: int(e.UID), Gid: int(e.GID), Size: e.Size,
		ModTime: time.Unix(e.Seconds, 0), Linkname: e.Link,
	}
	switch e.Kind {
	case Dir:
		h.Name += "/"
	case Whiteout:
		h.Name, h.Typeflag = path.Join(path.Dir(e.Path), WhiteoutPrefix+path.Base(e.Path)), tar.TypeReg
	case Opaque:
		h.Name, h.Typeflag = path.Join(e.Path, opaqueName), tar.TypeReg
	}
	if len(e.Xattrs) > 0 {
		h.PAXRecords = map[string]string{}
	}
	for _, x := range e.Xattrs {
		h.PAXRecords[xattrPrefix+x.Name] = x.Value
	}
	return h
}

// Weight is what the entry counts for against limits.ImageNames.
func (e *Entry) Weight() int64 {
	weight := len(e.Path) + len(e.Link)
	for _, x := range e.Xattrs {
		weight += len(x.Name) + len(x.Value)
	}
	return int64(weight)
}

// Index is a layer's entries, in order.
type Index []Entry

// IdentityFiles are written by each sandbox for itself, and so are no part of an image.
var IdentityFiles = []string{"etc/hostname", "etc/hosts", "etc/machine-id", "etc/resolv.conf"}

// Space returns what a node needs at most to keep the layer: each file in whole blocks, and the index.
func (x Index) Space() int64 {
	const block, perEntry, perXattr = 4096, 96, 16
	space := int64(block)
	for i := range x {
		space += (x[i].Size+block-1)/block*block + x[i].Weight() + perEntry + perXattr*int64(len(x[i].Xattrs))
	}
	return space
}

// indexVersion is followed by gob's encoding, which unlike JSON keeps names that are not UTF-8.
const indexVersion = 1

// Encode returns the index as it is stored.
func (x Index) Encode() []byte {
	out := bytes.NewBuffer([]byte{indexVersion})
	_ = gob.NewEncoder(out).Encode(x)
	return out.Bytes()
}

// DecodeIndex undoes Encode.
func DecodeIndex(data []byte) (x Index, err error) {
	if len(data) == 0 || data[0] != indexVersion {
		return nil, errors.New("a layer's index has a version that this Hutch doesn't read")
	}
	return x, gob.NewDecoder(bytes.NewReader(data[1:])).Decode(&x)
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.ImageInvalid, format, args...)
}
