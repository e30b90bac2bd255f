// Package wsstream is a byte stream in a WebSocket, with half-closes and the reason for a cut. docs/api.md has the format.
package wsstream

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Protocol is the WebSocket's subprotocol.
const Protocol = "hutch-stream.v1"

// notice is a text message. Binary ones are the stream.
type notice struct {
	Type  string       `json:"type"`
	Error *fault.Error `json:"error,omitempty"`
}

const (
	typeEnd, typeError, typePending = "end", "error", "pending"

	longestNotice = 64 * limits.KiB
	// lastWords is how long a notice before a close may wait for a peer that doesn't read.
	lastWords      = time.Second
	keepAliveEvery = 20 * time.Second
)

// ErrCut is a connection's end before its peer had finished, and with no reason.
var ErrCut = errors.New("the connection was cut")

// Conn is either end. A deadline that passes during a Read or a Write ends the connection.
type Conn struct {
	// OnPending is told, during a Read, that something in the stream waits for an approval.
	OnPending func(*fault.Error)

	ws      *websocket.Conn
	message io.Reader
	readErr error

	shut, closed     atomic.Bool
	reading, writing deadline
}

// New returns the stream in ws.
func New(ws *websocket.Conn) *Conn {
	ws.SetReadLimit(-1) // No message is held whole.
	return &Conn{ws: ws}
}

// Read returns io.EOF only if the peer has finished, and a *fault.Error if it has said why it can't go on.
func (c *Conn) Read(p []byte) (int, error) {
	return c.reading.during(c.Reset, func() (n int, _ error) {
		for n == 0 && len(p) > 0 && c.readErr == nil {
			var err error
			if c.message == nil {
				c.readErr = c.next()
			} else if n, err = c.message.Read(p); err == io.EOF { // A wrapped one is the socket's.
				c.message = nil
			} else if err != nil {
				c.readErr = ErrCut
			}
		}
		return n, c.readErr
	})
}

func (c *Conn) next() error {
	kind, message, err := c.ws.Reader(context.Background())
	if err != nil {
		return ErrCut
	} else if kind == websocket.MessageBinary {
		c.message = message
		return nil
	}
	var n notice
	text, err := io.ReadAll(io.LimitReader(message, longestNotice))
	switch {
	case err != nil, len(text) == longestNotice, json.Unmarshal(text, &n) != nil:
		return ErrCut
	case n.Type == typeEnd:
		return io.EOF
	case n.Type == typeError && n.Error != nil:
		return n.Error
	case n.Type == typePending && n.Error != nil && c.OnPending != nil:
		c.OnPending(n.Error)
	}
	return nil
}

// AwaitClose returns, after Read has returned io.EOF, when the peer has closed.
func (c *Conn) AwaitClose() { _, _, _ = c.ws.Reader(context.Background()) }

func (c *Conn) Write(p []byte) (int, error) {
	return c.writing.during(c.Reset, func() (int, error) {
		if c.shut.Load() {
			return 0, net.ErrClosed
		} else if c.ws.Write(context.Background(), websocket.MessageBinary, p) != nil {
			return 0, ErrCut
		}
		return len(p), nil
	})
}

// KeepAlive sends empty messages, so that proxies leave a quiet stream open, until ctx ends. It calls gone if one fails.
// A ping would not do: its answer can't pass data that waits to be read.
func (c *Conn) KeepAlive(ctx context.Context, gone func()) {
	for tick := time.Tick(keepAliveEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if _, err := c.Write(nil); errors.Is(err, ErrCut) {
			gone()
			return
		}
	}
}

func (c *Conn) say(ctx context.Context, n notice) error {
	text, _ := json.Marshal(n)
	if c.ws.Write(ctx, websocket.MessageText, text) != nil {
		return ErrCut
	}
	return nil
}

// Pending tells the peer of an approval that is waited for.
func (c *Conn) Pending(e *fault.Error) { _ = c.say(context.Background(), notice{typePending, e}) }

// CloseWrite tells the peer that nothing more comes.
func (c *Conn) CloseWrite() error {
	if c.shut.Swap(true) {
		return nil
	}
	return c.say(context.Background(), notice{Type: typeEnd})
}

// Close ends both directions.
func (c *Conn) Close() error {
	c.closeWith(notice{Type: typeEnd})
	return nil
}

// Fail is a Close that the peer sees as e.
func (c *Conn) Fail(e *fault.Error) { c.closeWith(notice{typeError, e}) }

func (c *Conn) closeWith(last notice) {
	if c.closed.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	if !c.shut.Swap(true) && c.say(ctx, last) != nil {
		c.Reset()
		return
	}
	// With the handshake, as closing on unread data could lose what was sent.
	_ = c.ws.Close(websocket.StatusNormalClosure, "")
}

// Reset is a Close that never waits, and that the peer sees as ErrCut.
func (c *Conn) Reset() {
	c.closed.Store(true)
	_ = c.ws.CloseNow()
}

type address struct{}

func (address) Network() string { return "websocket" }
func (address) String() string  { return Protocol }

// LocalAddr says nothing of the socket beneath.
func (c *Conn) LocalAddr() net.Addr { return address{} }

// RemoteAddr says nothing of the socket beneath.
func (c *Conn) RemoteAddr() net.Addr { return address{} }
