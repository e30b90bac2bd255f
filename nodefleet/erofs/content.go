package erofs

import (
	"io"

	"hutch.dev/hutch/internal/layer"
)

// A layer's content is the same wherever it lies in a filesystem. First come its large files, each from the start of a
// block. Then come the small ones, several to a block and each behind its own inode, or their padding would be a fifth
// of a usual image.

// Small reports whether an entry is one of the second part.
func Small(e *layer.Entry) bool {
	return e.Kind == layer.File && e.Size > 0 && smallLength(e) <= BlockSize
}

func smallLength(e *layer.Entry) int64 {
	return inodeSize + int64(len(encodeXattrs(e.Xattrs))) + e.Size
}

// allot returns where an inode goes if the last ended at end, and where it ends. What is inline must not cross into another block.
func allot(end, length int64) (start, next int64) {
	if end%BlockSize+length > BlockSize {
		end = Blocks(end) * BlockSize
	}
	return end, (end + length + slotSize - 1) / slotSize * slotSize
}

// Lay returns where each file starts in its layer's content, and the size of that, in whole blocks.
func Lay(index layer.Index) (starts []int64, size int64) {
	starts = make([]int64, len(index))
	for i := range index {
		if !Small(&index[i]) {
			starts[i], size = size, size+Blocks(index[i].Size)*BlockSize
		}
	}
	for i := range index {
		if Small(&index[i]) {
			starts[i], size = allot(size, smallLength(&index[i]))
		}
	}
	return starts, Blocks(size) * BlockSize
}

// WriteSmall writes the second part, a block at a time. Contents has the small files' bytes, one after another.
func WriteSmall(index layer.Index, contents io.Reader, write func(block []byte) error) error {
	starts, _ := Lay(index)
	links := countLinks(index)
	block, number := make([]byte, BlockSize), int64(-1)
	for i := range index {
		e := &index[i]
		if !Small(e) {
			continue
		}
		if number >= 0 && number != starts[i]/BlockSize {
			if err := write(block); err != nil {
				return err
			}
			clear(block)
		}
		number = starts[i] / BlockSize
		in := &inode{Node: &layer.Node{Entry: e}, offset: starts[i] % BlockSize, links: links[i], xattrs: encodeXattrs(e.Xattrs), size: e.Size, inline: true}
		in.write(block, 0)
		if _, err := io.ReadFull(contents, block[in.offset+inodeSize+int64(len(in.xattrs)):][:e.Size]); err != nil {
			return err
		}
	}
	if number < 0 {
		return nil
	}
	return write(block)
}

// countLinks counts each entry's names within its layer. That is also what an overlay shows, whatever lies above.
func countLinks(index layer.Index) []uint32 {
	links, byPath := make([]uint32, len(index)), map[string]int{}
	for i := range index {
		e, target := &index[i], i
		if shared, ok := byPath[e.Link]; ok && e.Kind == layer.HardLink {
			target = shared
		}
		byPath[e.Path] = target
		links[target]++
	}
	return links
}
