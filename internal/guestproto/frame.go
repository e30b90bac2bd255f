// Package guestproto is the protocol of the guest agent.
//
// A connection carries one call. The caller sends a Request frame and, for an upload, Data frames and an End.
// The agent answers with any number of frames and then End or Error. Closing the connection cancels the call.
// A frame is a kind byte, a big-endian 32-bit length and a payload.
//
// Old agents live on in sandboxes that outlast an upgrade, so the protocol only grows: readers ignore
// unknown fields and frame kinds, and an agent refuses an operation that it doesn't know.
package guestproto

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Version is the protocol's version.
const Version = 1

// Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = iota + 1 // A Request, as JSON.
	KindReply                   // A Reply, as JSON.
	KindData                    // Bytes of a file, an archive or a command's input.
	KindStdout                  // An OutputHeader, then bytes.
	KindStderr                  // The same.
	KindPing                    // The agent is alive.
	KindEnd                     // The sender is done, and nothing is missing.
	KindError                   // A fault.Error, as JSON.
	// These two have an id, and only come first, to an agent that has OpPark. Package line says why.
	KindLine // The call that follows can be parked.
	KindJoin // A parked call goes on here.

	KindShut // The sender of a Stream has finished, and still reads.
)

// LineFrameSize is the size of a Line or a Join frame.
const LineFrameSize = HeaderSize + 8

const (
	// HeaderSize is the size of a frame without its payload.
	HeaderSize = 5
	// MaxRequest bounds the payload of a frame to the agent.
	MaxRequest = 8 << 20
	// MaxReply bounds the payload of a frame from the agent.
	MaxReply = 2 << 20
	// Chunk is the most bytes that a sender puts in one frame.
	Chunk = 128 << 10
	// PingInterval is the longest that an agent is silent during a call.
	PingInterval = 10 * time.Second
)

// Append adds a frame to buf.
func Append(buf []byte, kind Kind, payload []byte) []byte {
	return append(AppendHeader(buf, kind, len(payload)), payload...)
}

// AppendHeader adds the start of a frame to buf.
func AppendHeader(buf []byte, kind Kind, size int) []byte {
	return binary.BigEndian.AppendUint32(append(buf, byte(kind)), uint32(size))
}

// AppendJSON adds a frame that holds one of this package's messages to buf.
func AppendJSON(buf []byte, kind Kind, message any) []byte {
	payload, err := json.Marshal(message)
	if err != nil {
		panic(err) // The messages hold only strings, integers and collections of them.
	}
	return Append(buf, kind, payload)
}

// Reader reads frames.
type Reader struct {
	r   io.Reader
	max int
	buf []byte
}

// NewReader returns a reader that refuses payloads over maxPayload bytes.
func NewReader(r io.Reader, maxPayload int) *Reader { return &Reader{r: r, max: maxPayload} }

// Next returns the next frame. Its payload is valid until the next call.
// A call always ends with a frame, so the stream's end is io.ErrUnexpectedEOF.
func (r *Reader) Next() (Kind, []byte, error) {
	header, err := r.read(HeaderSize)
	if err != nil {
		return 0, nil, err
	}
	kind, size := Kind(header[0]), int(binary.BigEndian.Uint32(header[1:]))
	if size > r.max {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, r.max)
	}
	payload, err := r.read(size)
	return kind, payload, err
}

func (r *Reader) read(size int) ([]byte, error) {
	if cap(r.buf) < size {
		r.buf = make([]byte, max(size, 256))
	}
	_, err := io.ReadFull(r.r, r.buf[:size])
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return r.buf[:size], err
}

// Scanner finds the end of a call in a stream of frames that it is shown piece by piece.
type Scanner struct {
	header [HeaderSize]byte
	have   int // Of the header.
	left   int // Of the payload.
}

// Scan reports whether piece completes an End or an Error frame.
func (s *Scanner) Scan(piece []byte) bool {
	for len(piece) > 0 {
		if s.have < HeaderSize {
			n := copy(s.header[s.have:], piece)
			if s.have, piece = s.have+n, piece[n:]; s.have < HeaderSize {
				break
			}
			s.left = int(binary.BigEndian.Uint32(s.header[1:]))
		}
		n := min(s.left, len(piece))
		if s.left, piece = s.left-n, piece[n:]; s.left == 0 {
			if kind := Kind(s.header[0]); kind == KindEnd || kind == KindError {
				return true
			}
			s.have = 0
		}
	}
	return false
}

// OutputHeaderSize is the size of an encoded OutputHeader.
const OutputHeaderSize = 16

// OutputHeader places a piece of output in its stream.
type OutputHeader struct {
	Offset int64
	// Missed is how many bytes before Offset are no longer kept.
	Missed int64
}

// Append adds the header to buf.
func (h OutputHeader) Append(buf []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(buf, uint64(h.Offset)), uint64(h.Missed))
}

// ParseOutput splits the payload of a Stdout or Stderr frame.
func ParseOutput(payload []byte) (OutputHeader, []byte, error) {
	if len(payload) < OutputHeaderSize {
		return OutputHeader{}, nil, fmt.Errorf("an output frame of %d bytes is too short", len(payload))
	}
	h := OutputHeader{int64(binary.BigEndian.Uint64(payload)), int64(binary.BigEndian.Uint64(payload[8:]))}
	return h, payload[OutputHeaderSize:], nil
}
