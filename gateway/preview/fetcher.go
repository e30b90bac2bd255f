package preview

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"hutch.dev/hutch/internal/limits"
)

// fetcher sends requests that have no body and may be repeated.
// It writes and reads in its caller's goroutine, where http.Transport passes each through two more.
type fetcher struct {
	mu sync.Mutex
	// idle are by the route's Target, with the latest last.
	idle map[string][]*appConn
}

type appConn struct {
	net.Conn
	// room is how much more may be read.
	room   io.LimitedReader
	reader *bufio.Reader
	writer *bufio.Writer
	since  time.Time
}

func newAppConn(conn net.Conn) *appConn {
	c := &appConn{Conn: conn, room: io.LimitedReader{R: conn}, writer: bufio.NewWriter(conn)}
	c.reader = bufio.NewReader(&c.room)
	return c
}

func (f *fetcher) fetch(ctx context.Context, r *http.Request, dial func() (net.Conn, error), interim func(*http.Response)) (*http.Response, error) {
	c := f.take(r.URL.Host)
	if c != nil {
		// The app may have been closing it just then.
		if res, err := f.ask(ctx, c, r, interim); err == nil || c.room.N < limits.HTTPHeader || ctx.Err() != nil {
			return res, err
		}
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	return f.ask(ctx, newAppConn(conn), r, interim)
}

func (f *fetcher) ask(ctx context.Context, c *appConn, r *http.Request, interim func(*http.Response)) (*http.Response, error) {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	res, err := c.exchange(r, interim)
	if err != nil {
		stop()
		c.Close()
		return nil, err
	}
	res.Body = &answerBody{Reader: res.Body, whole: res.Body == http.NoBody, end: func(whole bool) {
		if stop() && whole && !res.Close {
			f.keep(r.URL.Host, c)
		} else {
			c.Close()
		}
	}}
	return res, nil
}

// exchange returns the final answer.
func (c *appConn) exchange(r *http.Request, interim func(*http.Response)) (*http.Response, error) {
	c.room.N = limits.HTTPHeader
	if err := errors.Join(r.Write(c.writer), c.writer.Flush()); err != nil {
		return nil, err
	}
	for {
		res, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil:
			return nil, err
		case res.StatusCode >= http.StatusOK:
			c.room.N = math.MaxInt64
			return res, nil
		case res.StatusCode < http.StatusContinue || res.StatusCode == http.StatusSwitchingProtocols:
			return nil, errStatus
		}
		interim(res)
	}
}

// answerBody doesn't close the body within, which would read it to its end.
type answerBody struct {
	io.Reader
	whole bool
	end   func(whole bool)
}

func (b *answerBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.whole = err == io.EOF
	return n, err
}

func (b *answerBody) Close() error {
	if b.end != nil {
		b.end(b.whole)
		b.end = nil
	}
	return nil
}

// quiet reports whether nothing has come since the last answer, as that would pass for the next.
func (c *appConn) quiet() bool {
	tunnel, ok := c.Conn.(interface{ Readable() bool })
	return ok && !tunnel.Readable() && c.reader.Buffered() == 0
}

func (f *fetcher) take(target string) *appConn {
	for {
		f.mu.Lock()
		idle := f.idle[target]
		if len(idle) == 0 {
			f.mu.Unlock()
			return nil
		}
		c := idle[len(idle)-1]
		f.idle[target] = slices.Delete(idle, len(idle)-1, len(idle))
		if f.mu.Unlock(); c.quiet() {
			return c
		}
		c.Close()
	}
}

func (f *fetcher) keep(target string, c *appConn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.since = time.Now(); f.idle == nil || len(f.idle[target]) >= limits.PreviewRequests {
		c.Close()
	} else {
		f.idle[target] = append(f.idle[target], c)
	}
}

// sweep closes connections that have been idle for too long, and all of them when ctx ends.
func (f *fetcher) sweep(ctx context.Context) {
	const every = keepIdle / 4
	for tick, ended := time.Tick(every), false; !ended; {
		select {
		case <-tick:
		case <-ctx.Done():
			ended = true
		}
		f.mu.Lock()
		for target, idle := range f.idle {
			f.idle[target] = slices.DeleteFunc(idle, func(c *appConn) (old bool) {
				if old = ended || time.Since(c.since) > keepIdle-every; old {
					c.Close()
				}
				return old
			})
			if len(f.idle[target]) == 0 {
				delete(f.idle, target)
			}
		}
		if ended {
			f.idle = nil
		}
		f.mu.Unlock()
	}
}
