package cache

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/checksum"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/erofs"
)

// A layer's file has its content, as package erofs lays that out. Then come its index, and a trailer.
// It is never synced: after a crash, it fails its check.
type trailer struct {
	ContentSize, IndexSize int64
	// Sum is of all before the trailer, and Name a CRC of the file's own.
	Sum  checksum.Sum
	Name uint32
}

var trailerSize = int64(binary.Size(trailer{}))

// Put stores the layer that archive has, unless the cache has it. It takes at most space bytes.
// If there is no room, the error is disk.ErrFull.
func (c *Cache) Put(ctx context.Context, scope, digest string, space int64, archive io.Reader) error {
	lease, err := c.Hold(scope, digest)
	if err != nil {
		return err
	}
	defer lease.Release()
	l := lease.layers[0]
	done, err := c.turns.Take(ctx, l.name)
	if err != nil {
		return err
	}
	defer done()
	if c.sound(l) {
		return nil
	}
	if err := c.reserve(space); err != nil {
		return err
	}
	defer c.unreserve(space)
	file, temp := c.Disks.Path(l.name), c.Disks.Path(l.name+".new")
	defer os.Remove(temp)
	size, err := writeLayer(temp, l.name, digest, space, archive)
	if err == nil {
		err = os.Rename(temp, file)
	}
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%w: it ran out while a layer was being written", disk.ErrFull)
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	c.used, l.bytes = c.used+size, size
	c.mu.Unlock()
	return l.checked.Check(file, func() error { return nil })
}

// blockWriter gathers small files into large writes, and leaves long runs of zeros as holes.
type blockWriter struct {
	*os.File
	buf           []byte
	offset, limit int64
	sum           checksum.Sum
}

// add appends all of content, and fills up its last block.
func (w *blockWriter) add(content io.Reader) error {
	for {
		n, err := content.Read(w.buf[len(w.buf):cap(w.buf)])
		if w.buf = w.buf[:len(w.buf)+n]; err == io.EOF {
			w.buf = append(w.buf, make([]byte, -len(w.buf)&(erofs.BlockSize-1))...)
		} else if err != nil {
			return err
		}
		if len(w.buf) == cap(w.buf) {
			if err := w.flush(); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		}
	}
}

func (w *blockWriter) flush() (err error) {
	if w.offset+int64(len(w.buf)) > w.limit {
		return errors.New("the layer is larger than it was said to be")
	}
	if !checksum.Zero(w.buf) {
		w.sum.Add(w.offset, w.buf)
		_, err = w.WriteAt(w.buf, w.offset)
	}
	w.offset, w.buf = w.offset+int64(len(w.buf)), w.buf[:0]
	return err
}

func writeLayer(file, name, digest string, space int64, archive io.Reader) (size int64, err error) {
	if err := os.MkdirAll(path.Dir(file), 0o700); err != nil {
		return 0, err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	// A small file's inode has its count of links, which only the layer's end tells.
	spool, err := os.OpenFile(path.Dir(file), os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return 0, err
	}
	defer spool.Close()
	small := bufio.NewWriterSize(struct{ io.Writer }{spool}, limits.MiB)
	w, hash := &blockWriter{File: f, buf: make([]byte, 0, limits.MiB), limit: space}, sha256.New()
	var index layer.Index
	err = layer.Scan(io.TeeReader(archive, hash), layer.AsLayer, func(e *layer.Entry, content io.Reader) error {
		if index = append(index, *e); e.Size == 0 {
			return nil
		} else if !erofs.Small(e) {
			return w.add(content)
		}
		_, err := small.ReadFrom(content)
		return err
	})
	if err == nil {
		err = small.Flush()
	}
	if err == nil {
		contents := bufio.NewReaderSize(io.NewSectionReader(spool, 0, space), limits.MiB)
		err = erofs.WriteSmall(index, contents, func(block []byte) error { return w.add(bytes.NewReader(block)) })
	}
	if err == nil {
		err = w.flush()
	}
	if err != nil {
		return 0, err
	} else if fmt.Sprintf("sha256:%x", hash.Sum(nil)) != digest {
		return 0, fault.New(fault.StoreDamaged, "the layer %s does not have its digest", digest)
	}
	tail := index.Encode()
	w.sum.Add(w.offset, tail)
	tail, _ = binary.Append(tail, binary.LittleEndian, trailer{w.offset, int64(len(tail)), w.sum, crc32.ChecksumIEEE([]byte(name))})
	_, err = f.WriteAt(tail, w.offset)
	return w.offset + int64(len(tail)), errors.Join(err, f.Close())
}

func readTrailer(f *os.File) (t trailer, err error) {
	end, err := f.Seek(-trailerSize, io.SeekEnd)
	if err == nil {
		err = binary.Read(f, binary.LittleEndian, &t)
	}
	if err == nil && (t.ContentSize < 0 || t.IndexSize < 0 || t.ContentSize+t.IndexSize != end) {
		err = errors.New("its trailer is wrong")
	}
	return t, err
}

func checkLayer(file, name string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	t, err := readTrailer(f)
	if err != nil {
		return err
	}
	sum, err := checksum.Of(f, t.ContentSize+t.IndexSize)
	if err == nil && (sum != t.Sum || t.Name != crc32.ChecksumIEEE([]byte(name))) {
		err = errors.New("it fails its checksum")
	}
	return err
}

func readIndex(f *os.File) (layer.Index, error) {
	t, err := readTrailer(f)
	if err != nil {
		return nil, err
	}
	data := make([]byte, t.IndexSize)
	if _, err := f.ReadAt(data, t.ContentSize); err != nil {
		return nil, err
	}
	return layer.DecodeIndex(data)
}
