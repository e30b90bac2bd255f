package guestproto

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
)

// Stream is either end of an OpConnect call, after its reply. Each side sends Data, and then Shut.
// The connection beneath can't be half-closed itself, as a snapshot may replace it.
type Stream struct {
	conn io.ReadWriteCloser
	in   *bufio.Reader
	// left is what remains of a Data frame.
	left int64
	shut bool
}

// NewStream returns the stream on conn. It holds no frame whole, so their sizes need no bound.
func NewStream(conn io.ReadWriteCloser) *Stream {
	return &Stream{conn: conn, in: bufio.NewReaderSize(conn, 2<<10)}
}

var errCut = errors.New("the connection was cut")

// Read returns io.EOF only after Shut.
func (s *Stream) Read(p []byte) (int, error) {
	for s.left == 0 {
		if s.shut {
			return 0, io.EOF
		}
		header, err := s.in.Peek(HeaderSize)
		if err != nil {
			return 0, errCut
		}
		kind, size := Kind(header[0]), int64(binary.BigEndian.Uint32(header[1:]))
		_, _ = s.in.Discard(HeaderSize)
		switch kind {
		case KindData:
			s.left = size
		case KindShut:
			s.shut = true
		case KindEnd, KindError:
			return 0, errCut
		default:
			if _, err := io.CopyN(io.Discard, s.in, size); err != nil {
				return 0, errCut
			}
		}
	}
	n, err := s.in.Read(p[:min(int64(len(p)), s.left)])
	if s.left -= int64(n); err != nil {
		return n, errCut
	}
	return n, nil
}

const streamChunk = 32 << 10

var streamFrames = sync.Pool{New: func() any { return new([HeaderSize + streamChunk]byte) }}

func (s *Stream) Write(p []byte) (written int, err error) {
	frame := streamFrames.Get().(*[HeaderSize + streamChunk]byte)
	defer streamFrames.Put(frame)
	for piece := range slices.Chunk(p, streamChunk) {
		if _, err := s.conn.Write(Append(frame[:0], KindData, piece)); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// CloseWrite sends Shut.
func (s *Stream) CloseWrite() error {
	_, err := s.conn.Write(Append(nil, KindShut, nil))
	return err
}

// AwaitClose returns, after Shut, when the call has ended.
func (s *Stream) AwaitClose() { _, _ = s.in.Peek(1) }

// Close closes the connection.
func (s *Stream) Close() error { return s.conn.Close() }
