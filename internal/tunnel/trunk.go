// Package tunnel carries a replica's connections to one sandbox's ports over one connection to its node, a trunk.
//
// So a new connection costs no TLS handshake, and busy ones share their system calls. Each has a window of its own, and a
// trunk is always being read, so none holds up another. No library has that together with half-closes, resets and joined writes.
package tunnel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"hutch.dev/hutch/internal/duplex"
)

// Protocol is the value of the Upgrade header.
const Protocol = "hutch-tunnel.v1"

// A frame is its kind, its connection's number and a value, of 1, 4 and 4 bytes. Those before credit have as many bytes more.
const (
	data    = iota
	refusal // The node's answer to open, and the connection's end.
	credit  // The value is how many more bytes may be sent.
	open    // The value is the port.
	ready
	finish // The sender writes no more.
	closed // Nor does it read.
	reset

	headSize = 9
)

const (
	// Window is how much of a connection may wait to be read, each way.
	Window = 256 << 10
	// backlog is how much may wait to be sent before writers do.
	backlog = 128 << 10
	// keepIdle is how long a replica keeps a trunk without connections.
	keepIdle = 30 * time.Second
)

// ErrBroken is a connection's error once it has been reset, or its trunk has ended.
var ErrBroken = errors.New("the connection was reset")

// Trunk is either end.
type Trunk struct {
	wire  io.ReadWriteCloser
	ended chan struct{}

	// mu also guards every connection.
	mu    sync.Mutex
	conns map[uint32]*Conn // Nil once it has ended.
	last  uint32
	// out is what is yet to be sent. Filled tells the sender of it, and drained the writers of room.
	out             []byte
	filled, drained sync.Cond
	// idle is the replica's.
	idle *time.Timer
}

func newTrunk(wire io.ReadWriteCloser) *Trunk {
	t := &Trunk{wire: wire, ended: make(chan struct{}), conns: map[uint32]*Conn{}}
	t.filled.L, t.drained.L = &t.mu, &t.mu
	go t.send()
	return t
}

// Ended is closed with the trunk.
func (t *Trunk) Ended() <-chan struct{} { return t.ended }

// Close breaks every connection.
func (t *Trunk) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end()
}

// end is called with mu, as is all below that doesn't take it.
func (t *Trunk) end() {
	if t.conns == nil {
		return
	}
	for _, c := range t.conns {
		c.breakOff()
	}
	if t.conns = nil; t.idle != nil {
		t.idle.Stop()
	}
	t.filled.Signal()
	t.drained.Broadcast()
	t.wire.Close()
	close(t.ended)
}

func (t *Trunk) queue(kind byte, id, value uint32, payload []byte) {
	if t.conns != nil {
		t.out = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(append(t.out, kind), id), value), payload...)
		t.filled.Signal()
	}
}

func (t *Trunk) send() {
	var batch []byte
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.conns != nil {
		if len(t.out) == 0 {
			t.filled.Wait()
			continue
		}
		// Those who are about to write get into the same batch.
		if len(t.out) < duplex.Piece {
			t.mu.Unlock()
			runtime.Gosched()
			t.mu.Lock()
		}
		batch, t.out = t.out, batch[:0]
		t.drained.Broadcast()
		t.mu.Unlock()
		_, err := t.wire.Write(batch)
		if t.mu.Lock(); err != nil {
			t.end()
		}
	}
}

// receive returns when the trunk has ended. Opened is nil at the end that opens.
func (t *Trunk) receive(opened func(c *Conn, port uint16)) {
	defer t.Close()
	from := bufio.NewReaderSize(t.wire, headSize+duplex.Piece)
	for {
		head, err := from.Peek(headSize)
		if err != nil {
			return
		}
		kind, id, value, size := head[0], binary.BigEndian.Uint32(head[1:]), binary.BigEndian.Uint32(head[5:]), headSize
		if kind < credit {
			size += int(min(value, duplex.Piece+1))
		}
		frame, err := from.Peek(size)
		if err != nil || !t.deliver(kind, id, value, frame[headSize:], opened) {
			return
		}
		_, _ = from.Discard(size)
	}
}

// deliver reports whether the other end keeps to the protocol.
func (t *Trunk) deliver(kind byte, id, value uint32, payload []byte, opened func(*Conn, uint16)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.conns[id]
	switch {
	case t.conns == nil || kind > reset || kind == open && (c != nil || opened == nil):
		return false
	case kind == open:
		opened(t.add(id), uint16(value))
		return true
	case c == nil: // This end has closed it.
		return true
	}
	return c.deliver(kind, value, payload)
}

func (t *Trunk) add(id uint32) *Conn {
	c := &Conn{trunk: t, id: id, room: Window}
	c.changed.L, t.conns[id] = &t.mu, c
	return c
}

func (t *Trunk) remove(c *Conn) {
	if delete(t.conns, c.id); t.idle != nil && t.conns != nil && len(t.conns) == 0 {
		t.idle.Reset(keepIdle)
	}
}
