package wsstream

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline is one direction's. A WebSocket can't take up a read or a write that was interrupted.
type deadline struct {
	mu    sync.Mutex
	at    time.Time
	timer *time.Timer
	// interrupt is set while a call is under way.
	interrupt func()
}

func (d *deadline) set(at time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.at = at; !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.interrupt != nil && d.passed() {
				go d.interrupt()
			}
		})
	}
	return nil
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

// watch notes what interrupts the call under way, and reports whether the deadline has passed.
func (d *deadline) watch(interrupt func()) (passed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.interrupt = nil; !d.passed() {
		d.interrupt = interrupt
		return false
	}
	return true
}

func (d *deadline) during(interrupt func(), call func() (int, error)) (int, error) {
	if d.watch(interrupt) {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := call()
	if d.watch(nil) && errors.Is(err, ErrCut) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(at time.Time) error {
	return errors.Join(c.reading.set(at), c.writing.set(at))
}

// SetReadDeadline sets Read's.
func (c *Conn) SetReadDeadline(at time.Time) error { return c.reading.set(at) }

// SetWriteDeadline sets Write's.
func (c *Conn) SetWriteDeadline(at time.Time) error { return c.writing.set(at) }
