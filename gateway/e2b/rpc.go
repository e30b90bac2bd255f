package e2b

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// A sandbox's calls are Connect's, in JSON. They are framed here, as Connect's library could neither answer a stream with the 502
// that says a sandbox is gone, nor leave a deadline to the command that it is meant for.

const streamType, timeoutHeader = "application/connect+json", "Connect-Timeout-Ms"

// endFlag marks a stream's last frame.
const endFlag = 2

// headSize is that of a frame's flag and length.
const headSize = 5

type empty struct{}

type rpcError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

var rpcCodes = map[int]string{
	http.StatusBadRequest: "invalid_argument", http.StatusUnauthorized: "unauthenticated", http.StatusForbidden: "permission_denied",
	http.StatusNotFound: "not_found", http.StatusConflict: "already_exists", http.StatusTooManyRequests: "resource_exhausted",
	http.StatusBadGateway: "unavailable", http.StatusServiceUnavailable: "unavailable", http.StatusGatewayTimeout: "deadline_exceeded",
}

func (r refusal) rpc() rpcError { return rpcError{cmp.Or(rpcCodes[r.Code], "internal"), r.Message} }

func timedOut(what string) error {
	return withStatus(http.StatusGatewayTimeout, fault.New(fault.Canceled, "%s timed out", what).Because("The call's timeout passed.").Remedy("Pass a longer one, or 0 for none."))
}

// timeout returns the call's, or zero.
func (c *call) timeout() time.Duration {
	timeout, _ := time.ParseDuration(c.r.Header.Get(timeoutHeader) + "ms") // JavaScript may send a fraction.
	return timeout
}

// withinTimeout has the rest of the call end at its timeout.
func (c *call) withinTimeout(what string, rest func() error) error {
	if c.timeout() > 0 {
		var cancel func()
		c.ctx, cancel = context.WithTimeout(c.ctx, c.timeout())
		defer cancel()
	}
	if err := rest(); err == nil || !errors.Is(c.ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	return timedOut(what)
}

func checkHeaders(c *call, want string) error {
	if kind, _, _ := strings.Cut(c.r.Header.Get("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(kind), want) {
		return invalid("this call doesn't take the content type %.100q", kind).Remedy("Send `Content-Type: %s`.", want)
	} else if ms := c.r.Header.Get(timeoutHeader); strings.Trim(ms, "0") != "" && c.timeout() <= 0 {
		return invalid("the timeout %.30q is not a number of milliseconds", ms)
	}
	return nil
}

// unary serves a procedure of a sandbox that has one answer.
func unary[Req, Res any](d *door, serve func(*call, *Req) (Res, error)) http.HandlerFunc {
	return d.handle(func(c *call) error {
		c.refuse = func(err error) {
			if r := c.explain(err); r.SandboxID != "" {
				c.sendRefusal(r, r)
			} else {
				c.sendRefusal(r, r.rpc())
			}
		}
		return admitAccess(c)
	}, func(c *call) error {
		var req Req
		if err := checkHeaders(c, "application/json"); err != nil {
			return err
		} else if err := c.read(&req); err != nil {
			return err
		}
		res, err := serve(c, &req)
		if err != nil {
			return err
		}
		return c.reply(http.StatusOK, res)
	})
}

// stream is a call whose messages are framed. Any goroutine may send.
type stream struct {
	*call
	mu    sync.Mutex
	begun bool
	// received means that the request has been read to its end.
	received bool
}

// streaming serves a procedure of a sandbox whose requests or answers are a stream.
func streaming(d *door, serve func(*stream) error) http.HandlerFunc {
	return d.handle(anyone, func(c *call) error {
		s := &stream{call: c}
		c.refuse = s.fail
		if err := admitAccess(c); err != nil {
			return c.plane.CountFailure(c.ctx, err)
		} else if err := checkHeaders(c, streamType); err != nil {
			return err
		} else if err := serve(s); err != nil {
			return err
		}
		_ = s.frame(endFlag, empty{})
		return nil
	})
}

// serverStream is streaming for a procedure that takes one request.
func serverStream[Req any](d *door, serve func(*stream, *Req) error) http.HandlerFunc {
	return streaming(d, func(s *stream) error {
		var req Req
		if more, err := s.receive(&req); err != nil {
			return err
		} else if !more {
			return invalid("the request has no message")
		} else if more, err := s.receive(new(Req)); more || err != nil { // Until the body has ended, a server doesn't notice a client that hangs up.
			return cmp.Or(err, error(invalid("the request has more than one message")))
		}
		return serve(s, &req)
	})
}

func (s *stream) fail(err error) {
	r := s.explain(err)
	if r.SandboxID != "" && s.begun { // Only a cut connection makes a client ask whether the sandbox is gone, and say so.
		panic(http.ErrAbortHandler)
	} else if r.SandboxID != "" {
		s.sendRefusal(r, r)
		return
	}
	end := map[string]rpcError{"error": r.rpc()}
	if s.received {
		_ = s.frame(endFlag, end)
		return
	}
	s.beforeTheRest(func() {
		data, _ := json.Marshal(end)
		s.w.Header().Set("Content-Length", strconv.Itoa(headSize+len(data))) // So it is whole while the client still sends.
		_ = s.frame(endFlag, end)
	})
}

// receive reports whether there was another message.
func (s *stream) receive(into any) (bool, error) {
	var head [headSize]byte
	if _, err := io.ReadFull(s.r.Body, head[:]); errors.Is(err, io.EOF) {
		s.received = true
		return false, nil
	} else if err != nil {
		return false, invalid("the request broke off")
	}
	size := int64(binary.BigEndian.Uint32(head[1:]))
	if head[0] != 0 {
		return false, invalid("a message is compressed, or not framed")
	} else if size > limits.Request {
		return false, fault.New(fault.LimitExceeded, "a message is %d bytes; the limit is %d", size, limits.Request)
	}
	data, err := io.ReadAll(io.LimitReader(s.r.Body, size))
	if err != nil || int64(len(data)) < size {
		return false, invalid("the request broke off")
	}
	return true, decode(data, into)
}

func (s *stream) send(message any) error { return s.frame(0, message) }

func (s *stream) frame(flag byte, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", streamType)
	}
	_, _ = s.w.Write(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(data))))
	if _, err := s.w.Write(data); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

// keepAlive sends ping as often as the client asks, once the stream has begun, so that no proxy takes it for idle. Stop it before the call returns.
func (s *stream) keepAlive(ping any) (stop func()) {
	seconds, _ := strconv.ParseUint(s.r.Header.Get("Keepalive-Ping-Interval"), 10, 16)
	return every(time.Duration(cmp.Or(seconds, 50))*time.Second, func() {
		s.mu.Lock()
		begun := s.begun
		if s.mu.Unlock(); begun {
			_ = s.send(ping)
		}
	})
}

// every runs job at an interval, and never after stop has returned.
func every(interval time.Duration, job func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	stopped := false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			job()
			timer.Reset(interval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
