package saved

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
)

// A part travels, and is stored, as magic and then records: a big-endian number and length, and that many bytes.
// Each file is a record of its size and name, one of its offset and data for each run of blocks that are not zeros,
// and an empty one of its checksum. An empty record in place of a file ends the part.
const (
	magic = "hutch-saved 1\n"
	block = 4096
	// window bounds a record. Windows are aligned, so that a change to a file changes only the records around it.
	window   = 1 << 20
	maxFiles = 64
)

func writeRecord(to *bufio.Writer, number int64, data []byte) error {
	_, _ = to.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(number)), uint32(len(data))))
	_, err := to.Write(data)
	return err
}

func readRecord(from io.Reader, buf []byte) (number int64, data []byte, err error) {
	if _, err := io.ReadFull(from, buf[:12]); err != nil {
		return 0, nil, fmt.Errorf("the snapshot broke off: %w", err)
	}
	number, size := int64(binary.BigEndian.Uint64(buf)), binary.BigEndian.Uint32(buf[8:])
	if size > window {
		return 0, nil, fmt.Errorf("the snapshot has a record of %d bytes", size)
	}
	_, err = io.ReadFull(from, buf[:size])
	return number, buf[:size], err
}

// Export writes a part, and checks it on the way.
func (s *Shelf) Export(id, part string, to io.Writer) error {
	dir := Dir(id, part)
	entries, err := s.entries(dir)
	if err != nil {
		return err
	}
	out, learnt := bufio.NewWriterSize(to, 128<<10), false
	_, _ = out.WriteString(magic)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		want := entries[name]
		sum, err := exportFile(out, s.disks.Path(path.Join(dir, name)), want.Size)
		if err != nil {
			return err
		} else if want.Sum != nil && sum != *want.Sum {
			return fmt.Errorf("%w: %s is damaged", ErrUnsound, name)
		}
		entries[name], learnt = entry{want.Size, &sum}, learnt || want.Sum == nil
	}
	if err := errors.Join(writeRecord(out, 0, nil), out.Flush()); err != nil || !learnt {
		return err
	}
	done, _ := s.turns.Take(context.Background(), dir)
	defer done()
	data, _ := json.Marshal(entries)
	// Not worth failing for: to store it is what frees a full disk.
	_ = safefile.Write(s.disks.Path(path.Join(dir, sumsFile)), data)
	return nil
}

func exportFile(out *bufio.Writer, file string, size int64) (sum checksum.Sum, err error) {
	f, err := os.Open(file)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnsound, err)
	}
	defer f.Close()
	_ = writeRecord(out, size, []byte(filepath.Base(file)))
	buf := make([]byte, window)
	for offset := int64(0); offset < size; {
		if offset, err = unix.Seek(int(f.Fd()), offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) || offset >= size {
			break
		} else if err != nil {
			return 0, err
		}
		offset -= offset % block
		data := buf[:min(window-offset%window, size-offset)]
		if _, err := f.ReadAt(data, offset); err != nil {
			return 0, fmt.Errorf("%w: %w", ErrUnsound, err)
		}
		sum.Add(offset, data)
		for start := 0; start < len(data); start += block {
			end := start
			for end < len(data) && !checksum.Zero(data[end:min(end+block, len(data))]) {
				end = min(end+block, len(data))
			}
			if end > start {
				if err := writeRecord(out, offset+int64(start), data[start:end]); err != nil {
					return 0, err
				}
			}
			start = end
		}
		offset += int64(len(data))
	}
	return sum, writeRecord(out, int64(sum), nil)
}

// reserve is left free by an import, for the sandboxes that run.
const reserve = 128 << 20

// Import makes a part of what Export has written.
func (s *Shelf) Import(id, part string, stream io.Reader) error {
	d, err := s.Begin(id, part)
	if err != nil {
		return err
	}
	defer d.Abandon()
	from, buf := bufio.NewReaderSize(stream, 128<<10), make([]byte, window)
	if _, err := io.ReadFull(from, buf[:len(magic)]); err != nil {
		return err
	} else if string(buf[:len(magic)]) != magic {
		return fmt.Errorf("the snapshot starts %q, and this Hutch reads %q", buf[:len(magic)], magic)
	}
	for len(d.sums) < maxFiles {
		size, data, err := readRecord(from, buf)
		if err != nil {
			return err
		} else if len(data) == 0 {
			return d.Commit(true)
		}
		name := string(data)
		if !filepath.IsLocal(name) || filepath.Base(name) != name || name == sumsFile {
			return fmt.Errorf("the snapshot has a file %.100q", name)
		}
		if d.sums[name], err = s.importFile(from, buf, filepath.Join(d.Path, name), size); err != nil {
			return err
		}
	}
	return errors.New("the snapshot has too many files")
}

func (s *Shelf) importFile(from io.Reader, buf []byte, file string, size int64) (*checksum.Sum, error) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.Truncate(size); err != nil {
		return nil, err
	}
	var sum checksum.Sum
	for unchecked := reserve; ; {
		offset, data, err := readRecord(from, buf)
		switch {
		case err != nil:
			return nil, err
		case len(data) == 0 && offset == int64(sum):
			return &sum, f.Close()
		case len(data) == 0, offset < 0, offset > size-int64(len(data)):
			return nil, fmt.Errorf("the snapshot's %s fails its check", filepath.Base(file))
		}
		if unchecked += len(data); unchecked > reserve/4 {
			if unchecked = 0; s.disks.Room() < reserve {
				return nil, disk.ErrFull
			}
		}
		sum.Add(offset, data)
		if _, err := f.WriteAt(data, offset); err != nil {
			return nil, err
		}
	}
}
