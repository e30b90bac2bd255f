// Package erofs writes the start of an uncompressed EROFS filesystem: all of it but its layers' content, which
// follows as it already lies in each layer's own file. So a template's drive costs its names, and clones of the rest.
//
// mkfs.erofs copies the content, and the layouts that refer to other files need Linux 6.4 to be mounted as one.
// The structures are those of Linux's fs/erofs/erofs_fs.h. The same tree always gives the same bytes.
package erofs

import (
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/layer"
)

// BlockSize is what a large file's content must be aligned to.
const BlockSize = 4096

// Blocks returns how many hold size bytes.
func Blocks(size int64) int64 { return (size + BlockSize - 1) / BlockSize }

const (
	magic, blockBits       = 0xE0F5E1E2, 12
	superOffset, superSize = 1024, 128
	// An inode is named by its offset, in slots.
	slotSize, inodeSize         = 32, 64
	direntSize, xattrHeaderSize = 12, 12
	// The first field of an inode: its long form, with content in blocks or else right behind it.
	formatPlain, formatInline = 1, 1 | 2<<1
)

var le = binary.LittleEndian

var kinds = map[layer.Kind]struct {
	mode   uint16
	dirent byte
}{
	layer.File: {unix.S_IFREG, 1}, layer.Dir: {unix.S_IFDIR, 2}, layer.Pipe: {unix.S_IFIFO, 5}, layer.Symlink: {unix.S_IFLNK, 7},
}

var xattrPrefixes = []string{1: "user.", 2: "system.posix_acl_access", 3: "system.posix_acl_default", 6: "security."}

type inode struct {
	*layer.Node
	offset int64
	links  uint32
	xattrs []byte
	// A directory's or a symlink's content has size bytes, and is at block unless it is inline.
	size, block int64
	inline      bool
	dirents     []dirent
}

type dirent struct {
	name  string
	inode *inode
}

// Head returns the filesystem's first blocks. Place says how many bytes after them a file starts,
// and contentSize is how many there are.
func Head(root *layer.Node, place func(*layer.Node) int64, contentSize int64) []byte {
	all := collect(root)
	inodes := slices.DeleteFunc(slices.Clone(all), func(i *inode) bool { return Small(i.Entry) })
	end := int64(superOffset + superSize)
	for _, i := range inodes {
		length := inodeSize + int64(len(i.xattrs))
		if i.inline = i.size > 0 && length+i.size <= BlockSize; i.inline {
			length += i.size
		}
		i.offset, end = allot(end, length)
	}
	blocks := Blocks(end)
	for _, i := range inodes {
		if !i.inline && i.size > 0 {
			i.block, blocks = blocks, blocks+Blocks(i.size)
		}
	}
	head := make([]byte, blocks*BlockSize)
	for _, i := range all {
		if Small(i.Entry) {
			i.offset = blocks*BlockSize + place(i.Node)
		} else if i.Kind == layer.File && i.Size > 0 {
			i.size, i.block = i.Size, blocks+place(i.Node)/BlockSize
		}
	}
	for number, i := range inodes {
		i.write(head, uint32(number+1))
	}
	super := head[superOffset:]
	le.PutUint32(super, magic)
	super[12] = blockBits
	le.PutUint16(super[14:], uint16(inodes[0].offset/slotSize))
	le.PutUint64(super[16:], uint64(len(all)))
	le.PutUint32(super[36:], uint32(blocks+contentSize/BlockSize))
	return head
}

// collect returns the root first, and each directory's files side by side.
func collect(root *layer.Node) []*inode {
	top := &inode{Node: root}
	top.dirents = []dirent{{"..", top}}
	inodes, seen := []*inode{top}, map[*layer.Node]*inode{}
	for next := 0; next < len(inodes); next++ {
		i := inodes[next]
		if i.xattrs = encodeXattrs(i.Xattrs); i.Kind == layer.Symlink {
			i.size = int64(len(i.Link))
		} else if i.Kind == layer.Dir {
			for name, n := range i.Sorted() {
				if seen[n] == nil {
					seen[n] = &inode{Node: n}
					inodes = append(inodes, seen[n])
				}
				if i.dirents = append(i.dirents, dirent{name, seen[n]}); n.Kind == layer.Dir {
					seen[n].dirents = []dirent{{"..", i}}
				}
			}
			i.dirents = append(i.dirents, dirent{".", i})
			slices.SortFunc(i.dirents, func(a, b dirent) int { return strings.Compare(a.name, b.name) })
			for _, d := range i.dirents {
				d.inode.links++
			}
			i.size = int64(len(directory(i.dirents)))
		}
	}
	return inodes
}

func (i *inode) write(head []byte, number uint32) {
	out, format := head[i.offset:], uint16(formatPlain)
	content := out[inodeSize+len(i.xattrs):]
	if i.inline {
		format = formatInline
	} else if i.Kind != layer.File {
		content = head[i.block*BlockSize:]
	}
	le.PutUint16(out, format)
	if len(i.xattrs) > 0 {
		le.PutUint16(out[2:], uint16((len(i.xattrs)-xattrHeaderSize)/4+1))
	}
	le.PutUint16(out[4:], kinds[i.Kind].mode|uint16(i.Mode))
	le.PutUint64(out[8:], uint64(i.size))
	le.PutUint32(out[16:], uint32(i.block))
	le.PutUint32(out[20:], number)
	le.PutUint32(out[24:], i.UID)
	le.PutUint32(out[28:], i.GID)
	le.PutUint64(out[32:], uint64(i.Seconds))
	le.PutUint32(out[40:], uint32(i.Nanos))
	le.PutUint32(out[44:], i.links)
	copy(out[inodeSize:], i.xattrs)
	switch i.Kind {
	case layer.Symlink:
		copy(content, i.Link)
	case layer.Dir:
		copy(content, directory(i.dirents))
	}
}

// directory returns blocks that each have a run of entries, and then their names.
func directory(dirents []dirent) (out []byte) {
	for len(dirents) > 0 {
		count := 0
		for used := 0; count < len(dirents); count++ {
			if used += direntSize + len(dirents[count].name); used > BlockSize {
				break
			}
		}
		out = append(out, make([]byte, -len(out)&(BlockSize-1))...)
		nameAt := count * direntSize
		for _, d := range dirents[:count] {
			out = append(le.AppendUint16(le.AppendUint64(out, uint64(d.inode.offset/slotSize)), uint16(nameAt)), kinds[d.inode.Kind].dirent, 0)
			nameAt += len(d.name)
		}
		for _, d := range dirents[:count] {
			out = append(out, d.name...)
		}
		dirents = dirents[count:]
	}
	return out
}

func encodeXattrs(xattrs []layer.Xattr) (out []byte) {
	for _, x := range xattrs {
		index := slices.IndexFunc(xattrPrefixes, func(prefix string) bool { return prefix != "" && strings.HasPrefix(x.Name, prefix) })
		if out == nil {
			out = make([]byte, xattrHeaderSize)
		}
		name := x.Name[len(xattrPrefixes[index]):]
		out = append(le.AppendUint16(append(out, byte(len(name)), byte(index)), uint16(len(x.Value))), name+x.Value...)
		out = append(out, make([]byte, -len(out)&3)...)
	}
	return out
}
