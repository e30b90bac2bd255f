// Package call is the agent's end of one guestproto call.
package call

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/line"
)

// Call is a request, and the way to answer it.
type Call struct {
	guestproto.Request

	conn   line.Conn
	frames *guestproto.Reader
	upload []byte
	ended  bool

	mu     sync.Mutex
	queued []byte
	pinger *time.Timer
}

// Accept reads the request that opens a connection.
func Accept(conn line.Conn) (*Call, error) {
	c := &Call{conn: conn, frames: guestproto.NewReader(conn, guestproto.MaxRequest)}
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	kind, payload, err := c.frames.Next()
	if err != nil {
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Time{})
	if kind != guestproto.KindRequest {
		return nil, fmt.Errorf("a call opened with frame kind %d", kind)
	}
	if err := json.Unmarshal(payload, &c.Request); err != nil {
		return nil, err
	}
	// A new reader lets go of the request's buffer, which may be large.
	c.frames = guestproto.NewReader(conn, guestproto.MaxRequest)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinger = time.AfterFunc(guestproto.PingInterval, c.ping)
	return c, nil
}

func (c *Call) ping() {
	if c.Send(guestproto.KindPing, nil) == nil {
		c.pinger.Reset(guestproto.PingInterval)
	}
}

// Context ends when the caller hangs up. A call uses either it or Read, once.
func (c *Call) Context() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = c.conn.Read(make([]byte, 1))
	}()
	return ctx
}

// Stream ends the pings, and returns the connection for OpConnect.
func (c *Call) Stream() *guestproto.Stream {
	c.pinger.Stop()
	return guestproto.NewStream(c.conn)
}

// Read reads the upload. It returns io.EOF only if the caller sent all of it.
func (c *Call) Read(p []byte) (int, error) {
	for len(c.upload) == 0 {
		if c.ended {
			return 0, io.EOF
		}
		kind, payload, err := c.frames.Next()
		if err != nil {
			return 0, err
		}
		c.ended = kind == guestproto.KindEnd
		if kind == guestproto.KindData {
			c.upload = payload
		}
	}
	n := copy(p, c.upload)
	c.upload = c.upload[n:]
	return n, nil
}

// Write sends p as Data frames.
func (c *Call) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += guestproto.Chunk {
		if err := c.Send(guestproto.KindData, p[sent:min(sent+guestproto.Chunk, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Reply queues a reply, which leaves with the next Send or Flush. Most calls thus cost one write.
func (c *Call) Reply(reply guestproto.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queued = guestproto.AppendJSON(c.queued, guestproto.KindReply, &reply)
}

// Send sends what is queued, and then a frame.
func (c *Call) Send(kind guestproto.Kind, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queued = guestproto.Append(c.queued, kind, payload)
	return c.flush()
}

// Flush sends what is queued.
func (c *Call) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.flush()
}

func (c *Call) flush() error {
	_, err := c.conn.Write(c.queued)
	c.queued = c.queued[:0]
	return err
}

// Finish ends the call, with err if that isn't nil.
func (c *Call) Finish(err error) {
	c.pinger.Stop()
	if err == nil {
		_ = c.Send(guestproto.KindEnd, nil)
		return
	}
	e := fault.From(err)
	if e.Code == fault.Internal {
		// The agent has no log, and knows nothing that the sandbox's owner may not.
		e.Cause = e.Error()
	}
	payload, _ := json.Marshal(e)
	_ = c.Send(guestproto.KindError, payload)
}
