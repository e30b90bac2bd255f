package console

import (
	"context"
	"encoding/json"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

// inbox is what the browser has sent. Putting something in never waits, so a shell that doesn't read can't hold up its own output.
type inbox struct {
	undrawn       atomic.Int64
	drew, arrived chan struct{}

	mu    sync.Mutex
	typed []byte
	size  *hutchv1.TerminalSize
}

func newInbox() inbox { return inbox{drew: make(chan struct{}, 1), arrived: make(chan struct{}, 1)} }

func nudge(waiter chan struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

func (in *inbox) add(keys []byte) (fits bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if fits = len(in.typed)+len(keys) <= limits.TerminalInput; fits {
		in.typed = append(in.typed, keys...)
		nudge(in.arrived)
	}
	return fits
}

func (in *inbox) resize(size *hutchv1.TerminalSize) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.size = size
	nudge(in.arrived)
}

func (in *inbox) take() (typed []byte, size *hutchv1.TerminalSize) {
	in.mu.Lock()
	defer in.mu.Unlock()
	typed, size, in.typed, in.size = in.typed, in.size, nil, nil
	return typed, size
}

// receive returns once the connection has closed. A binary message is input, and a text message a size or a count of bytes drawn.
func (t *terminalLink) receive(ctx context.Context) {
	for {
		// Cancelling a read would close the connection before it is told why.
		kind, data, err := t.conn.Read(context.WithoutCancel(ctx))
		var message struct{ Cols, Rows, Drawn int32 }
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			if !t.inbox.add(data) {
				t.tell(ctx, notice{Type: "refused", Message: "That was not sent, as the shell has yet to read what came before."})
			}
		case json.Unmarshal(data, &message) != nil:
			_ = t.conn.Close(websocket.StatusUnsupportedData, "a text message is JSON")
		case message.Drawn > 0:
			t.inbox.undrawn.Add(-int64(message.Drawn))
			nudge(t.inbox.drew)
		default:
			t.inbox.resize(&hutchv1.TerminalSize{Cols: message.Cols, Rows: message.Rows})
		}
	}
}

// forward passes input and sizes on. What arrives during one call goes in the next.
func (t *terminalLink) forward(ctx context.Context) {
	answers := rate.NewLimiter(limits.TerminalAnswers, 20*limits.TerminalAnswers)
	for {
		select {
		case <-t.inbox.arrived:
		case <-ctx.Done():
			return
		}
		typed, size := t.inbox.take()
		if size != nil {
			t.report(ctx, t.governed(ctx, func(ctx context.Context, who controlplane.Actor) error {
				req := &hutchv1.ResizeTerminalRequest{SandboxId: t.sandboxID, ProcessId: t.processID, Size: size}
				_, err := t.Plane.ResizeTerminal(ctx, who, req)
				return err
			}))
		}
		if len(typed) == 0 {
			continue
		}
		err := t.governed(ctx, func(ctx context.Context, who controlplane.Actor) error {
			req := &hutchv1.WriteStdinRequest{SandboxId: t.sandboxID, ProcessId: t.processID, Data: typed}
			_, err := t.Plane.WriteStdin(controlplane.WithCall(ctx, req), who, req)
			return err
		})
		if err != nil {
			// The rest of a line means something else without its start.
			if _, size := t.inbox.take(); size != nil {
				t.inbox.resize(size)
			}
			t.report(ctx, err)
		}
		// A guest can draw those out without end, and each call is recorded in the person's name.
		if onlyAnswers.Match(typed) {
			_ = answers.Wait(ctx)
		}
	}
}

// onlyAnswers matches what a terminal sends by itself, and no key does: reports in a CSI, a DCS or an OSC.
var onlyAnswers = regexp.MustCompile(`^(\x1b\[[?>]?[\d;]*(\$y|[cnRtIO])|\x1b[P\]][^\x1b\x07]*(\x1b\\|\x07))+$`)

func (t *terminalLink) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !fault.Is(err, fault.StdinClosed) {
		t.tell(ctx, notice{Type: "refused", Message: web.Explain(fault.From(err))})
	}
}
