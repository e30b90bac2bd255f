package scrub

import (
	"encoding/binary"
	"errors"
	"io"
)

// RFC 6455's framing.
const (
	finalBit, reservedBits, controlBit, opcodeBits = 0x80, 0x70, 0x08, 0x0f
	maskedBit, length16, length64                  = 0x80, 126, 127
	// maxFragment is the most of a frame that is in memory. A longer one goes on as several, as the RFC allows.
	maxFragment = 128 << 10
)

var errFrame = errors.New("a WebSocket frame is masked, compressed or malformed")

// WebSocket scrubs the messages in a server's frames, also where a needle spans fragments.
func (n Needles) WebSocket(r io.Reader) io.Reader {
	stream := Stream{Needles: n}
	var first byte
	var left uint64
	return &pieces{next: func() (frame []byte, err error) {
		if left == 0 {
			if first, left, err = readHeader(r); err != nil {
				return nil, err
			}
		}
		payload := make([]byte, min(left, maxFragment))
		if _, err := io.ReadFull(r, payload); err != nil {
			return nil, err
		}
		if left -= uint64(len(payload)); first&controlBit != 0 {
			return encodeFrame(first, []byte(n.Text(string(payload)))), nil
		}
		this := first
		if left > 0 {
			this, first = first&^finalBit, first&^opcodeBits
		}
		return encodeFrame(this, stream.Next(payload, this&finalBit != 0)), nil
	}}
}

func readHeader(r io.Reader) (first byte, length uint64, err error) {
	var header [2]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, 0, err
	}
	if header[0]&reservedBits != 0 || header[1]&maskedBit != 0 || header[0]&controlBit != 0 && header[1] >= length16 {
		return 0, 0, errFrame
	}
	var long [8]byte
	switch header[1] {
	case length16:
		_, err = io.ReadFull(r, long[6:])
	case length64:
		_, err = io.ReadFull(r, long[:])
	default:
		long[7] = header[1]
	}
	return header[0], binary.BigEndian.Uint64(long[:]), err
}

func encodeFrame(first byte, payload []byte) []byte {
	header := []byte{first, byte(len(payload))}
	if len(payload) > 0xffff {
		header = binary.BigEndian.AppendUint64([]byte{first, length64}, uint64(len(payload)))
	} else if len(payload) >= length16 {
		header = binary.BigEndian.AppendUint16([]byte{first, length16}, uint16(len(payload)))
	}
	return append(header, payload...)
}
