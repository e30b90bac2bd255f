// Package checksum finds damage in what a node caches. It is for accidents: whoever can write those files is the node's root.
package checksum

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const block = 4096

var (
	table = crc32.MakeTable(crc32.Castagnoli)
	zeros [block]byte
)

// Sum is a CRC of a file's blocks and their places. Blocks of zeros are left out, so holes needn't be read.
type Sum uint32

// Add takes in the next data, which starts at a block.
func (s *Sum) Add(offset int64, data []byte) {
	for ; len(data) > 0; offset, data = offset+block, data[min(block, len(data)):] {
		if piece := data[:min(block, len(data))]; !Zero(piece) {
			*s = Sum(crc32.Update(crc32.Update(uint32(*s), table, binary.LittleEndian.AppendUint64(nil, uint64(offset))), table, piece))
		}
	}
}

// Zero reports whether data is nothing but zeros.
func Zero(data []byte) bool {
	for ; len(data) > block; data = data[block:] {
		if string(data[:block]) != string(zeros[:]) {
			return false
		}
	}
	return string(data) == string(zeros[:len(data)])
}

// Of returns the sum of a file's first size bytes.
func Of(f *os.File, size int64) (sum Sum, err error) {
	buf := make([]byte, 256*block)
	for offset := int64(0); offset < size; {
		if offset, err = unix.Seek(int(f.Fd()), offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) || offset >= size {
			break
		} else if err != nil {
			return 0, err
		}
		offset -= offset % block
		n, err := f.ReadAt(buf[:min(int64(len(buf)), size-offset)], offset)
		if n == 0 || err != nil && err != io.EOF {
			return 0, err
		}
		sum.Add(offset, buf[:n])
		offset += int64(n)
	}
	return sum, nil
}

// trustTime is how long a check holds for a file that nobody has written. A disk can rot without that.
const trustTime = 24 * time.Hour

// Stamps remembers which files have passed their checks.
type Stamps map[string]stamp

type stamp struct {
	changed unix.Timespec
	inode   uint64
	checked time.Time
}

// Check runs check, unless that has passed lately and the file is as it was then.
func (s *Stamps) Check(path string, check func() error) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return err
	}
	if old := (*s)[path]; old.changed == stat.Ctim && old.inode == stat.Ino && time.Since(old.checked) < trustTime {
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	if *s == nil {
		*s = Stamps{}
	}
	(*s)[path] = stamp{stat.Ctim, stat.Ino, time.Now()}
	return nil
}
