package node

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"hutch.dev/hutch/internal/guestproto"
)

const (
	// silence is how long an agent may send nothing, not even a ping.
	silence = 6 * guestproto.PingInterval
	// linger is how long the rest of a refused upload is read. Closing on unread data resets
	// the connection, and the reset can overtake the refusal.
	linger = 2 * time.Second
)

const peekRoute = "POST /peek/{sandbox}"

var relayBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// relay joins one call to a sandbox's agent. It reads only the headers of frames: the control plane,
// which has to parse the rest anyway, is what distrusts it.
func (n *Node) relay(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("sandbox")
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Content-Type", "application/octet-stream")

	s := n.find(id)
	if s == nil {
		n.refuse(w, r, notHere(id), id)
		return
	}
	dial := s.dial
	if r.Pattern == peekRoute {
		dial = s.peek
	}
	conn, err := dial(r.Context())
	if err != nil {
		n.refuse(w, r, err, id)
		return
	}
	defer s.calls.end(conn)
	defer context.AfterFunc(r.Context(), func() { conn.Close() })()

	if r.ContentLength >= 0 {
		_ = conn.SetWriteDeadline(time.Now().Add(silence))
		send(conn, r.Body)
	} else {
		// An upload may be refused part of the way through.
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			send(conn, r.Body)
		}()
		defer func() {
			conn.Close()
			cut := time.AfterFunc(linger, func() { _ = control.SetReadDeadline(time.Now()) })
			<-sent
			cut.Stop()
		}()
	}

	buf := relayBuffers.Get().(*[64 << 10]byte)
	defer relayBuffers.Put(buf)
	var answer guestproto.Scanner
	for {
		_ = conn.SetReadDeadline(time.Now().Add(silence))
		size, err := conn.Read(buf[:])
		if err != nil {
			return
		}
		if _, err := w.Write(buf[:size]); err != nil {
			return
		}
		// The last frame leaves together with the response's end, unless an upload would hold that up.
		ended := answer.Scan(buf[:size])
		if ended && r.ContentLength >= 0 || control.Flush() != nil || ended {
			return
		}
	}
}

// refuse has a status of its own, so that an agent can't pass itself off as the node.
func (n *Node) refuse(w http.ResponseWriter, r *http.Request, err error, sandboxID string) {
	w.Header().Set("Connection", "close")
	w.WriteHeader(http.StatusBadGateway)
	_ = json.NewEncoder(w).Encode(n.public(r.Context(), err, sandboxID))
}

// send passes a request on, and reads all of it even if the agent doesn't.
func send(conn io.WriteCloser, body io.Reader) {
	buf := relayBuffers.Get().(*[64 << 10]byte)
	defer relayBuffers.Put(buf)
	var writeErr error
	for {
		size, err := body.Read(buf[:])
		if size > 0 && writeErr == nil {
			_, writeErr = conn.Write(buf[:size])
		}
		if err != nil {
			if err != io.EOF {
				conn.Close() // The caller has gone, and the agent must learn of it.
			}
			return
		}
	}
}
