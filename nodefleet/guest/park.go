package guest

import (
	"encoding/binary"
	"io"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/line"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// parkPatience bounds the wait for what the node has already sent.
const parkPatience = 10 * time.Second

// switchboard has the lines of an agent whose sandbox can be snapshotted with its memory.
type switchboard struct {
	// loose counts the connections that are not, or not yet, a line's.
	loose atomic.Int32
	mu    sync.Mutex
	lines map[uint64]*line.Line
}

// WithParking adds OpPark and OpUnpark. Still is told when commands are to stand still, and when to go on.
func WithParking(still func(bool) error) Option {
	return func(a *Agent) {
		a.board = &switchboard{lines: map[uint64]*line.Line{}}
		a.handlers[guestproto.OpPark] = func(in *call.Call) error {
			a.board.park(in.Lines)
			return still(true)
		}
		a.handlers[guestproto.OpUnpark] = func(*call.Call) error {
			a.board.dropHeld()
			return still(false)
		}
	}
}

// connect passes a new connection to answer, unless it only joins a line.
func (b *switchboard) connect(conn *os.File, answer func(line.Conn) guestproto.Op) guestproto.Op {
	named := sync.OnceFunc(func() { b.loose.Add(-1) })
	defer named()
	// No request is shorter.
	start := make([]byte, guestproto.LineFrameSize)
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadFull(conn, start); err != nil {
		conn.Close()
		return ""
	}
	_ = conn.SetReadDeadline(time.Time{})
	kind, id := guestproto.Kind(start[0]), binary.BigEndian.Uint64(start[guestproto.HeaderSize:])
	if kind != guestproto.KindLine && kind != guestproto.KindJoin {
		return answer(line.New(conn, start))
	}

	b.mu.Lock()
	l := b.lines[id]
	if kind == guestproto.KindJoin {
		if b.mu.Unlock(); l == nil {
			conn.Close()
		} else {
			l.Join(conn)
		}
		return ""
	}
	l = line.New(conn, nil)
	b.lines[id] = l
	b.mu.Unlock()
	named()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.lines, id)
	}()
	return answer(l)
}

func (b *switchboard) all() map[uint64]*line.Line {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.lines)
}

// awaitAlone waits until the caller's is the only loose connection. They are accepted in order, so every one that
// the node made before it has then been seen.
func (b *switchboard) awaitAlone() {
	for deadline := time.Now().Add(parkPatience); b.loose.Load() > 1 && time.Now().Before(deadline); {
		time.Sleep(200 * time.Microsecond)
	}
}

func (b *switchboard) park(sent map[uint64]int64) {
	b.awaitAlone()
	deadline := time.Now().Add(parkPatience)
	for id, l := range b.all() {
		if total, kept := sent[id]; kept {
			l.Hold()
			l.Drain(total, deadline)
		} else {
			l.Close()
		}
	}
}

func (b *switchboard) dropHeld() {
	b.awaitAlone()
	for _, l := range b.all() {
		if l.Held() {
			l.Close()
		}
	}
}
