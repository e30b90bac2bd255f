package tree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"hutch.dev/hutch/internal/limits"
)

// version is the first byte of every stream. In a listing, entries follow, and then a zero byte. An entry has its type,
// how much of its path is as in the one before, the rest of the path, and its mode; then a file's size and hash, or a
// symlink's target. Numbers are unsigned varints, and a string follows its length.
const version = 1

// ErrMalformed is in the error of a stream that breaks its format, or ends early.
var ErrMalformed = errors.New("a malformed tree")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Encoder writes entries. It checks nothing, and equal entries always give equal bytes.
type Encoder struct {
	to       io.Writer
	buf      []byte
	previous string
}

// NewEncoder returns an encoder that makes one write for each entry.
func NewEncoder(to io.Writer) *Encoder { return &Encoder{to: to, buf: []byte{version}} }

// Encode writes an entry.
func (w *Encoder) Encode(e Entry) error {
	same := shared(w.previous, e.Path)
	b := binary.AppendUvarint(append(w.buf, byte(e.Type)), uint64(same))
	b = binary.AppendUvarint(appendString(b, e.Path[same:]), uint64(e.Mode))
	switch e.Type {
	case File:
		b = append(binary.AppendUvarint(b, uint64(e.Size)), e.SHA256[:]...)
	case Symlink:
		b = appendString(b, e.Target)
	}
	w.buf, w.previous = b[:0], e.Path
	_, err := w.to.Write(b)
	return err
}

// Close writes the end.
func (w *Encoder) Close() error {
	_, err := w.to.Write(append(w.buf, 0))
	return err
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// Decoder reads entries, and bounds each. What a guest has written needs a Reader.
type Decoder struct {
	source
	path, buf []byte
}

// NewDecoder returns a decoder that takes no byte beyond the entry that it returns.
func NewDecoder(from *bufio.Reader) *Decoder { return &Decoder{source: source{from: from}} }

// Next returns an entry, or io.EOF at the listing's proper end.
func (d *Decoder) Next() (e Entry, err error) {
	d.begin()
	if e.Type = Type(d.number(uint64(Symlink))); d.err == nil && e.Type == 0 {
		d.err = io.EOF
	}
	same := d.number(uint64(len(d.path)))
	d.path = d.append(d.path[:same], d.number(limits.Path-same))
	e.Path, e.Mode = string(d.path), uint32(d.number(Permissions))
	switch e.Type {
	case File:
		e.Size = int64(d.number(math.MaxInt64))
		d.buf = d.append(d.buf[:0], uint64(len(e.SHA256)))
		copy(e.SHA256[:], d.buf)
	case Symlink:
		d.buf = d.append(d.buf[:0], d.number(limits.Path))
		e.Target = string(d.buf)
	}
	if d.err != nil {
		return Entry{}, d.err
	}
	return e, nil
}

// source keeps its first error, and reads nothing after that.
type source struct {
	from  *bufio.Reader
	begun bool
	err   error
}

func (s *source) begin() {
	if !s.begun {
		s.begun = true
		if v := s.number(math.MaxUint8); s.err == nil && v != version {
			s.err = malformed("it has version %d, and this Hutch reads %d", v, version)
		}
	}
}

func (s *source) fail(err error) {
	if s.err = err; err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // One that is wrapped has its own story.
		s.err = malformed("it ends early")
	}
}

// number is not binary.ReadUvarint, whose overflow can't be told from a failure to read.
func (s *source) number(most uint64) (n uint64) {
	for shift := 0; s.err == nil; shift += 7 {
		b, err := s.from.ReadByte()
		if n |= uint64(b&0x7f) << shift; err != nil {
			s.fail(err)
		} else if n > most || shift > 56 {
			s.err = malformed("it has a number over %d", most)
		} else if b < 0x80 {
			return n
		}
	}
	return 0
}

func (s *source) append(to []byte, size uint64) []byte {
	if s.err != nil {
		return to
	}
	longer := slices.Grow(to, int(size))[:len(to)+int(size)]
	_, err := io.ReadFull(s.from, longer[len(to):])
	s.fail(err)
	return longer
}
