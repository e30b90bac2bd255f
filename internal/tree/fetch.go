package tree

import (
	"bufio"
	"encoding/binary"
	"io"
	"iter"
	"strings"

	"hutch.dev/hutch/internal/limits"
)

// OpFetch's upload is the version, and then paths that each end with a NUL. Its answer is the version, and for each path
// a zero if no file is there now, or else a one and the file's pieces. Each piece follows its length, and an empty one is
// last: nobody knows the size of a file that is in use until it has been read.

// MaxWanted bounds the upload, which the agent holds in memory.
const MaxWanted = 4 * limits.MiB

// Wanted returns the upload for as many of the first paths as fit in one, and their number.
func Wanted(paths []string) (upload []byte, n int) {
	upload = []byte{version}
	for ; n < len(paths) && len(upload)+len(paths[n]) < MaxWanted; n++ {
		upload = append(append(upload, paths[n]...), 0)
	}
	return upload, n
}

// ReadWanted reads and checks all of an upload, and returns its paths.
func ReadWanted(from io.Reader) (iter.Seq[string], error) {
	var upload strings.Builder
	if _, err := io.Copy(&upload, io.LimitReader(from, MaxWanted+1)); err != nil {
		return nil, err
	}
	text, known := strings.CutPrefix(upload.String(), string(rune(version)))
	text, whole := strings.CutSuffix(text, "\x00")
	if !known || !whole || upload.Len() > MaxWanted {
		return nil, malformed("its paths are too many, cut short, or of another version")
	}
	for path := range strings.SplitSeq(text, "\x00") {
		if err := CheckPath(path); err != nil {
			return nil, err
		}
	}
	return strings.SplitSeq(text, "\x00"), nil
}

// ContentWriter writes the answer.
type ContentWriter struct {
	to  io.Writer
	buf []byte
}

// NewContentWriter returns a writer that makes small writes.
func NewContentWriter(to io.Writer) *ContentWriter {
	return &ContentWriter{to: to, buf: []byte{version}}
}

func (w *ContentWriter) number(n int) error {
	b := binary.AppendUvarint(w.buf, uint64(n))
	w.buf = b[:0]
	_, err := w.to.Write(b)
	return err
}

// Gone answers a path that has no file.
func (w *ContentWriter) Gone() error { return w.number(0) }

// File answers a path with what send writes.
func (w *ContentWriter) File(send func(io.Writer) error) error {
	if err := w.number(1); err != nil {
		return err
	} else if err := send((*pieces)(w)); err != nil {
		return err
	}
	return w.number(0)
}

type pieces ContentWriter

func (w *pieces) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	} else if err := (*ContentWriter)(w).number(len(p)); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// ContentReader reads the answer.
type ContentReader struct {
	source
	tally *Tally
}

// NewContentReader returns a reader that counts each piece in tally before it reads it.
func NewContentReader(from *bufio.Reader, tally *Tally) *ContentReader {
	return &ContentReader{source{from: from}, tally}
}

// Next copies the content of the next path, unless that has no file.
func (r *ContentReader) Next(to io.Writer) (size int64, found bool, err error) {
	if r.begin(); r.number(1) == 0 {
		return 0, false, r.err
	}
	for {
		left := int64(r.number(limits.WorkspaceBytes))
		if left == 0 {
			return size, true, r.err
		} else if err := r.tally.AddBytes(left); err != nil {
			return 0, false, err
		}
		for size += left; left > 0; {
			piece, err := r.from.Peek(int(min(left, int64(max(r.from.Buffered(), 1)))))
			if r.fail(err); err != nil {
				return 0, false, r.err
			} else if _, err := to.Write(piece); err != nil {
				return 0, false, err
			}
			_, _ = r.from.Discard(len(piece))
			left -= int64(len(piece))
		}
	}
}
