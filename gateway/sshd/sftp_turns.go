package sshd

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"math/bits"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// inTurns gives the SFTP library a request only when it has answered the last. It would otherwise take a file's reads and
// writes in any order, and queue answers without bound. A client's next requests wait in the channel, so this adds no round trip.
type inTurns struct {
	ctx     context.Context
	channel io.ReadWriter
	turn    chan struct{}
	// request is the one that is being served, and unread the part of it that the library hasn't had.
	request, unread []byte
	answer          []byte
}

func newInTurns(ctx context.Context, channel io.ReadWriter) *inTurns {
	return &inTurns{ctx: ctx, channel: channel, turn: make(chan struct{}, 1)}
}

func (t *inTurns) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		select {
		case t.turn <- struct{}{}:
		case <-t.ctx.Done():
			return 0, errGone()
		}
		var head [4]byte
		if _, err := io.ReadFull(t.channel, head[:]); err != nil {
			return 0, err
		}
		size := binary.BigEndian.Uint32(head[:])
		if size > limits.SFTPPacket {
			return 0, fault.New(fault.LimitExceeded, "an SFTP packet is %d bytes; the limit is %d", size, limits.SFTPPacket)
		}
		t.request = append(append(t.request[:0], head[:]...), make([]byte, size)...)
		if _, err := io.ReadFull(t.channel, t.request[len(head):]); err != nil {
			return 0, io.ErrUnexpectedEOF
		}
		t.unread = t.request
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *inTurns) Write(p []byte) (int, error) {
	if t.answer = append(t.answer, p...); len(t.answer) < 4 || len(t.answer) < 4+int(binary.BigEndian.Uint32(t.answer)) {
		return len(p), nil
	}
	_, err := t.channel.Write(t.answer)
	t.answer = t.answer[:0]
	<-t.turn
	return len(p), err
}

// Close leaves the channel to the session, which has an exit status to send.
func (t *inTurns) Close() error { return nil }

// The library drops two parts of a request, which it has found to be well formed by the time that they are asked for.

// path returns the path of an open or a mkdir, and what follows it.
func (t *inTurns) path() (path, rest []byte) {
	const sizeTypeAndID = 4 + 1 + 4
	field := t.request[sizeTypeAndID:]
	size := binary.BigEndian.Uint32(field)
	return field[4:][:size], field[4:][size:]
}

// namesDirectory reports whether an open's path ends in a slash.
func (t *inTurns) namesDirectory() bool {
	path, _ := t.path()
	return bytes.HasSuffix(path, []byte("/"))
}

// directoryMode returns the mode of a mkdir, if it has one.
func (t *inTurns) directoryMode() *uint32 {
	const hasSize, hasOwner, hasMode = 1, 2, 4 // The first two are of 8 bytes, and come before the mode.
	_, attributes := t.path()
	flags := binary.BigEndian.Uint32(attributes)
	at := 4 + 8*bits.OnesCount32(flags&(hasSize|hasOwner))
	if flags&hasMode == 0 || len(attributes) < at+4 {
		return nil
	}
	return newMode(binary.BigEndian.Uint32(attributes[at:]))
}
