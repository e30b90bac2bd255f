package fleet

import (
	"net"
	"sync"
	"time"
)

// lines are a replica's open connections to a node, and when each was made.
type lines struct{ open sync.Map }

type openLine struct {
	*net.TCPConn
	of *lines
}

func (l *openLine) Close() error {
	l.of.open.Delete(l)
	return l.TCPConn.Close()
}

func (ls *lines) add(conn net.Conn) net.Conn {
	l := &openLine{conn.(*net.TCPConn), ls}
	ls.open.Store(l, time.Now())
	return l
}

// Sever ends the calls to a node that has fallen silent, which nothing else would for minutes.
// It spares connections so new that it may yet answer on them.
func (n *Node) Sever() {
	for key, made := range n.lines.open.Range {
		if l := key.(*openLine); time.Since(made.(time.Time)) > statusPatience {
			_ = l.SetLinger(0) // What is still queued must not arrive later.
			l.Close()
		}
	}
}
