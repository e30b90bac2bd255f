package fleet

import (
	"net"
	"sync"
	"time"
)

// wires are a replica's connections to the holder of one enrolment, at whichever addresses, and when each was made.
type wires struct {
	mu   sync.Mutex
	open map[*wire]time.Time
	dead bool
}

type wire struct {
	*net.TCPConn
	of *wires
}

func (w *wire) Close() error {
	w.of.mu.Lock()
	delete(w.of.open, w)
	w.of.mu.Unlock()
	return w.TCPConn.Close()
}

// cut ends them all, with whatever calls, streams and trunks they carry, and refuses new ones.
func (ws *wires) cut() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.open {
		_ = w.SetLinger(0) // What is still queued is not for it either.
		w.TCPConn.Close()
	}
	ws.open, ws.dead = nil, true
}

func (ws *wires) add(conn net.Conn) (net.Conn, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.dead {
		conn.Close()
		return nil, errRevoked
	} else if ws.open == nil {
		ws.open = map[*wire]time.Time{}
	}
	w := &wire{conn.(*net.TCPConn), ws}
	ws.open[w] = time.Now()
	return w, nil
}

// Sever ends the calls to a node that has fallen silent, which nothing else would for minutes.
// It spares connections so new that it may yet answer on them.
func (n *Node) Sever() {
	n.wires.mu.Lock()
	defer n.wires.mu.Unlock()
	for w, made := range n.wires.open {
		if time.Since(made) > statusPatience {
			_ = w.SetLinger(0) // What is still queued must not arrive later.
			w.TCPConn.Close()
			delete(n.wires.open, w)
		}
	}
}
