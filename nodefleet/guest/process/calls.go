package process

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// resumeTime is how long a foreground command waits for a caller whose connection has dropped.
const resumeTime = 5 * time.Second

// Run answers OpExec and OpStream.
func (t *Table) Run(in *call.Call) error {
	r := newReader(in)
	c, err := t.launch(&in.Request, r)
	if err != nil {
		return err
	}
	in.Stdin = nil // It may be large, and the call long.
	if err = c.send(in, r); err != nil && r.follows {
		t.mu.Lock()
		r.abandoned = true
		t.mu.Unlock()
		time.AfterFunc(resumeTime, func() { c.detach(r) })
		return err
	}
	c.detach(r)
	return err
}

// Start answers OpStart.
func (t *Table) Start(in *call.Call) error {
	c, err := t.launch(&in.Request, nil)
	if err == nil {
		in.Reply(guestproto.Reply{Process: c.describe()})
	}
	return err
}

// Join answers OpJoin.
func (t *Table) Join(in *call.Call) error {
	if in.Op, in.FirstTry = in.Joins, 1; in.Op == guestproto.OpStart {
		return t.Start(in)
	}
	return t.Run(in)
}

// Attach answers OpAttach.
func (t *Table) Attach(in *call.Call) error {
	c, err := t.find(in.ProcessID)
	if err != nil {
		return err
	}
	r := newReader(in)
	t.mu.Lock()
	c.attach(r)
	t.mu.Unlock()
	defer c.detach(r)
	return c.send(in, r)
}

func newReader(in *call.Call) *reader {
	return &reader{offsets: [2]int64{in.StdoutOffset, in.StderrOffset}, follows: in.Op != guestproto.OpExec}
}

// send describes the command to the caller, and then passes on its output and its exit.
func (c *command) send(in *call.Call, r *reader) error {
	ctx := in.Context()
	defer context.AfterFunc(ctx, func() {
		c.table.mu.Lock()
		defer c.table.mu.Unlock()
		c.changed.Broadcast()
	})()
	in.Reply(guestproto.Reply{Process: c.describe()})
	if r.follows {
		if err := in.Flush(); err != nil {
			return err
		}
	}
	var buf []byte
	for {
		kind, payload, exit := c.next(ctx, r, buf)
		switch {
		case exit != nil:
			in.Reply(guestproto.Reply{Exit: exit})
			return nil
		case payload == nil:
			return ctx.Err()
		}
		if err := in.Send(kind, payload); err != nil {
			return err
		}
		buf = payload
	}
}

// List answers OpProcesses.
func (t *Table) List(in *call.Call) error {
	for _, p := range t.list(in.Thorough) {
		in.Reply(guestproto.Reply{Process: p})
	}
	return nil
}

// Signal answers OpSignal.
func (t *Table) Signal(in *call.Call) error {
	sig := unix.SignalNum(in.Signal)
	if sig == 0 {
		return fault.New(fault.InvalidArgument, "there is no signal %q", in.Signal).Remedy("Use a name such as SIGTERM, SIGINT or SIGKILL.")
	}
	c, err := t.find(in.ProcessID)
	switch {
	case err != nil:
	case sig == unix.SIGKILL:
		c.kill(false)
	default:
		c.signal(sig)
	}
	return err
}

// Stdin answers OpStdin.
func (t *Table) Stdin(in *call.Call) error {
	c, err := t.find(in.ProcessID)
	if err != nil {
		return err
	}
	written, err := c.input.write(in.Context(), &in.Request)
	if err == nil {
		in.Reply(guestproto.Reply{Offset: written})
	}
	return err
}

// Resize answers OpResize.
func (t *Table) Resize(in *call.Call) error {
	c, err := t.find(in.ProcessID)
	if err != nil {
		return err
	}
	if !c.input.terminal || in.Terminal == nil {
		return fault.New(fault.InvalidArgument, "process %q has no terminal", in.ProcessID).Remedy("Start the command with a pty.")
	}
	return c.resize(in.Terminal)
}
