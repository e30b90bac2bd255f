package process

import (
	"context"
	"errors"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/gauge"
)

// linger is how long after a command's exit its children may still add to its output.
// It covers `cmd > >(tee log)` without waiting for `server &`.
const linger = 50 * time.Millisecond

// command is one started command. It has ended once it is reaped, any kill is through and its outputs are closed.
type command struct {
	table      *Table
	changed    sync.Cond
	info       guestproto.Process
	given      *guestproto.Launch // Nil once it has ended, or if it is large.
	pid        atomic.Int32       // Zero until the fork.
	request    uint64             // A hash, to tell a repeated request from another with the same id.
	mark       uint64
	background bool
	before     gauge.Reading

	// launched is closed once the command has exec'd, or failed to with launchErr.
	launched  chan struct{}
	launchErr error

	input   input
	sources [2]*os.File // Stdout and stderr; a terminal has only the first.
	outputs [2]output
	readers map[*reader]struct{}

	timeout  *time.Timer
	timedOut bool
	killers  int
	status   *unix.WaitStatus
}

// reader is a call that wants the command's output.
type reader struct {
	offsets [2]int64
	// follows means that it reads while the command runs, and holds the command back.
	follows bool
	// abandoned means that its caller is gone, and it only keeps the place for one who resumes.
	abandoned bool
}

func (c *command) size() int { return c.outputs[0].size() + c.outputs[1].size() }

// dropOutput frees an ended command's output unless it is being read, and returns how much that was.
func (c *command) dropOutput() int {
	if len(c.readers) > 0 {
		return 0
	}
	size := c.size()
	c.outputs[0].drop()
	c.outputs[1].drop()
	return size
}

var readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// pump moves one stream from the command to its output.
func (c *command) pump(stream int) {
	source := c.sources[stream]
	raw, _ := source.SyscallConn()
	// move passes on one read. It borrows its buffer, so that a silent command holds none.
	move := func(fd uintptr, keep bool) (int, error) {
		buf := readBuffers.Get().(*[readSize]byte)
		defer readBuffers.Put(buf)
		n, err := unix.Read(int(fd), buf[:])
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Read(int(fd), buf[:])
		}
		if n > 0 && keep {
			c.keep(stream, buf[:n])
		}
		return n, err
	}
	// drain returns at the stream's end, or with an error at the deadline that reaped sets.
	drain := func(keep bool) (err error) {
		for n := 1; n > 0 && err == nil; {
			err = raw.Read(func(fd uintptr) bool {
				var readErr error
				n, readErr = move(fd, keep)
				return !errors.Is(readErr, unix.EAGAIN)
			})
		}
		return err
	}

	heldOpen := drain(true) != nil
	if heldOpen {
		// What the command wrote before it exited may still be there. Its children may never stop adding to it.
		_ = raw.Control(func(fd uintptr) {
			left, _ := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
			for left = max(left, 128*limits.KiB); left > 0; {
				n, _ := move(fd, true)
				if n <= 0 {
					break
				}
				left -= n
			}
		})
	}

	c.table.mu.Lock()
	c.outputs[stream].closed = true
	c.settle()
	// Closing a terminal would hang up on a command that has only closed its own end.
	for c.info.Terminal && c.status == nil {
		c.changed.Wait()
	}
	c.table.mu.Unlock()

	if heldOpen {
		// Children that outlive the command must neither block nor die of SIGPIPE.
		_ = source.SetReadDeadline(time.Time{})
		_ = drain(false)
	}
	source.Close()
}

// keep adds to an output once every follower has room for it.
func (c *command) keep(stream int, data []byte) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	for c.outruns(stream, len(data)) {
		c.changed.Wait()
	}
	c.outputs[stream].write(data)
	c.changed.Broadcast()
}

func (c *command) outruns(stream, more int) bool {
	for r := range c.readers {
		if r.follows && c.outputs[stream].total+int64(more)-r.offsets[stream] > lead {
			return true
		}
	}
	return false
}

// reaped notes the exit of the command's own process. The caller holds the table's mutex.
func (c *command) reaped(status unix.WaitStatus) {
	c.status = &status
	if c.timeout != nil {
		c.timeout.Stop()
	}
	for stream, source := range c.sources {
		if !c.outputs[stream].closed {
			_ = source.SetReadDeadline(time.Now().Add(linger))
		}
	}
	c.settle()
}

// settle ends the command if nothing is outstanding. The caller holds the table's mutex.
func (c *command) settle() {
	defer c.changed.Broadcast()
	if c.info.Exit != nil || c.status == nil || c.killers > 0 || !c.outputs[0].closed || !c.outputs[1].closed {
		return
	}
	exit := &guestproto.Exit{Code: int32(c.status.ExitStatus())}
	if c.status.Signaled() {
		exit.Code, exit.Signal = 128+int32(c.status.Signal()), unix.SignalName(c.status.Signal())
		exit.TimedOut = c.timedOut // Not if it got to the end by itself.
	}
	exit.Limit = c.table.Gauge.Since(c.before, exit.Code != 0 && (c.outputs[0].endsWithNoSpace() || c.outputs[1].endsWithNoSpace()))
	exit.EndedAt = time.Now().UnixNano()
	c.info.Exit, c.given = exit, nil
	if !c.info.Terminal && c.input.file != nil {
		// Not under the mutex: Close waits for a write that is under way.
		go c.input.file.Close()
	}
	c.table.retire(c)
}

// next appends the next piece of output for r to buf, waiting for it if need be.
// Once there is no more, it returns how the command ended instead.
func (c *command) next(ctx context.Context, r *reader, buf []byte) (guestproto.Kind, []byte, *guestproto.Exit) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	for ctx.Err() == nil {
		// The stream that is further behind goes first, so that neither starves the other.
		stream := 0
		if c.outputs[1].total-r.offsets[1] > max(0, c.outputs[0].total-r.offsets[0]) {
			stream = 1
		}
		out, from := &c.outputs[stream], r.offsets[stream]
		if from < out.total && (r.follows || c.info.Exit != nil) {
			payload, at := out.appendFrom(guestproto.OutputHeader{}.Append(buf[:0]), from, lead, r.follows)
			guestproto.OutputHeader{Offset: at, Missed: at - from}.Append(payload[:0])
			r.offsets[stream] = at + int64(len(payload)-guestproto.OutputHeaderSize)
			c.changed.Broadcast()
			return guestproto.KindStdout + guestproto.Kind(stream), payload, nil
		}
		if c.info.Exit != nil {
			return 0, nil, c.info.Exit
		}
		c.changed.Wait()
	}
	return 0, nil, nil
}

// attach adds r, in place of any abandoned reader. The caller holds the table's mutex.
func (c *command) attach(r *reader) {
	maps.DeleteFunc(c.readers, func(old *reader, _ struct{}) bool { return old.abandoned })
	c.readers[r] = struct{}{}
	c.changed.Broadcast()
}

// detach stops r from holding the command back or keeping its output.
func (c *command) detach(r *reader) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	delete(c.readers, r)
	c.changed.Broadcast()
}

func (c *command) describe() *guestproto.Process {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.snapshot()
}

// snapshot is describe for a caller who holds the table's mutex.
func (c *command) snapshot() *guestproto.Process {
	info := c.info
	info.PID, info.StdoutBytes, info.StderrBytes = c.pid.Load(), new(c.outputs[0].total), new(c.outputs[1].total)
	return &info
}
