package console

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// notice is a text message to static/terminal.js.
type notice struct {
	Type     string `json:"type"`
	Message  string `json:"message,omitempty"`
	Process  string `json:"process,omitempty"`
	Approval string `json:"approval,omitempty"`
}

const (
	// undrawn is how far output may run ahead of the screen. A WebSocket takes all that it is sent, however slow its page is.
	undrawn = 256 * limits.KiB
	// pingEvery keeps proxies from closing a quiet terminal, and finds a browser that has gone.
	pingEvery    = 20 * time.Second
	tellPatience = 2 * time.Second
	// guessedReplay is how long a replay is taken to last where the agent is too old to say.
	guessedReplay = time.Second
)

// tell works after ctx has ended, to say why.
func (t *terminalLink) tell(ctx context.Context, n notice) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tellPatience)
	defer cancel()
	_ = wsjson.Write(ctx, t.conn, n)
}

func (t *terminalLink) ping(ctx context.Context) {
	for {
		select {
		case <-time.After(pingEvery):
		case <-ctx.Done():
			return
		}
		waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingEvery)
		err := t.conn.Ping(waiting)
		if cancel(); err != nil {
			_ = t.conn.CloseNow()
		}
	}
}

// follow passes the shell's output on, from offset. What it wrote before is marked as a replay, unless it has just started.
func (t *terminalLink) follow(ctx context.Context, offset int64, started bool) (exit *hutchv1.Exit, _ error) {
	var written *int64
	var attached time.Time
	send := func(event *hutchv1.ProcessEvent) error {
		if process := event.GetStarted(); process != nil {
			if written, attached = process.StdoutBytes, time.Now(); started {
				written = new(int64)
			}
			t.tell(ctx, notice{Type: "attached", Process: t.processID})
		} else if out := event.GetStdout(); out != nil {
			old := int64(0)
			if written != nil {
				old = min(max(*written-out.Offset, 0), int64(len(out.Data)))
			} else if time.Since(attached) < guessedReplay {
				old = int64(len(out.Data))
			}
			if err := t.show(ctx, out.Offset, out.Data[:old], 1); err != nil {
				return err
			}
			return t.show(ctx, out.Offset+old, out.Data[old:], 0)
		} else if event.GetExit() != nil {
			exit = event.GetExit()
		}
		return nil
	}
	err := t.governed(ctx, func(ctx context.Context, who controlplane.Actor) error {
		return t.Plane.AttachProcess(ctx, who, &hutchv1.AttachProcessRequest{SandboxId: t.sandboxID, ProcessId: t.processID, StdoutOffset: offset}, send)
	})
	return exit, err
}

// show sends a binary message: the offset that follows the data, a byte that is 1 for a replay, and the data.
func (t *terminalLink) show(ctx context.Context, offset int64, data []byte, replay byte) error {
	if len(data) == 0 {
		return nil
	}
	for t.inbox.undrawn.Load() > undrawn {
		select {
		case <-t.inbox.drew:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	t.inbox.undrawn.Add(int64(len(data)))
	message := append(binary.BigEndian.AppendUint64(make([]byte, 0, 9+len(data)), uint64(offset)+uint64(len(data))), replay)
	if t.conn.Write(ctx, websocket.MessageBinary, append(message, data...)) != nil {
		return fault.New(fault.Canceled, "the browser has gone")
	}
	return nil
}
