package console

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync"

	"github.com/coder/websocket"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

var terminalNeeds = []controlplane.Permission{controlplane.ProcessExec, controlplane.ProcessRead}

// terminal is the tab, and at the same address its WebSocket.
func (c *console) terminal(v *visit) error {
	if v.Header.Get("Upgrade") != "" {
		return c.serveTerminal(v)
	}
	page, _, err := c.openTab(v, "terminal", terminalNeeds...)
	if err == nil {
		v.render(web.TerminalPage(v.frame, page))
	}
	return err
}

// terminalLink joins a browser to a shell. All that it does are the API's actions, with their policies and records.
type terminalLink struct {
	*console
	conn      *websocket.Conn
	who       controlplane.Actor
	sandboxID string
	processID string
	inbox     inbox
}

func (c *console) serveTerminal(v *visit) error {
	// Every browser names the page that connects. Accept compares only its host.
	origin, err := url.Parse(v.Header.Get("Origin"))
	if err != nil || origin.Host == "" || c.secure() && origin.Scheme != "https" {
		return fault.New(fault.PermissionDenied, "a terminal opens only from the console's own pages")
	} else if err := v.who.Require("a terminal", terminalNeeds...); err != nil {
		return err
	}
	t := &terminalLink{console: c, who: v.who, sandboxID: v.sandboxID(), processID: v.FormValue("process"), inbox: newInbox()}
	if t.processID != "" && !v.who.OwnsShell(t.processID) {
		return fault.New(fault.PermissionDenied, "that is not your shell")
	} else if _, err := c.Plane.GetSandbox(controlplane.AsRefresh(v.Context()), v.who, &hutchv1.GetSandboxRequest{SandboxId: t.sandboxID}); err != nil {
		return err
	}
	public, _ := url.Parse(c.PublicURL)
	if t.conn, err = websocket.Accept(v.w, v.Request, &websocket.AcceptOptions{OriginPatterns: []string{public.Host}}); err != nil {
		return nil //nolint:nilerr // It has answered.
	}
	t.conn.SetReadLimit(limits.TerminalInput)
	whole := func(name string) int64 { n, _ := strconv.ParseInt(v.FormValue(name), 10, 64); return n }
	t.run(v.Context(), &hutchv1.TerminalSize{Cols: int32(whole("cols")), Rows: int32(whole("rows"))}, whole("offset"))
	return nil
}

func (t *terminalLink) run(ctx context.Context, size *hutchv1.TerminalSize, offset int64) {
	var group sync.WaitGroup
	defer group.Wait()
	// A page that reconnects by itself must not wake the sandbox.
	ctx, stop := t.Plane.Stay(controlplane.WithoutWaking(ctx), t.who, terminalNeeds...)
	defer stop()
	group.Go(func() {
		defer stop()
		t.receive(ctx)
	})
	group.Go(func() { t.ping(ctx) })

	var started bool
	var err error
	if t.processID == "" {
		err = t.governed(ctx, func(ctx context.Context, who controlplane.Actor) (err error) {
			var shell *hutchv1.Process
			shell, started, err = t.Plane.OpenShell(ctx, who, t.sandboxID, size)
			t.processID, offset = shell.GetId(), max(0, shell.GetStdoutBytes()-limits.TerminalReplay)
			return err
		})
	}
	var exit *hutchv1.Exit
	if err == nil {
		if !started {
			t.inbox.resize(size)
		}
		group.Go(func() { t.forward(ctx) })
		exit, err = t.follow(ctx, offset, started)
	}
	if reason, ok := errors.AsType[*fault.Error](context.Cause(ctx)); ok {
		err = reason
	}
	stop()
	t.tell(ctx, t.ending(ctx, exit, err))
	_ = t.conn.Close(websocket.StatusNormalClosure, "")
}

// governed carries out an action, and waits with it if a policy asks for an approval.
func (t *terminalLink) governed(ctx context.Context, act func(context.Context, controlplane.Actor) error) error {
	for {
		who, err := t.Plane.Renew(ctx, t.who)
		if err == nil {
			request, _ := controlplane.WithRequestID(controlplane.Patiently(ctx))
			err = act(request, who)
		}
		if !fault.Is(err, fault.ApprovalPending) {
			return err
		}
		id := fault.From(err).ApprovalID
		t.tell(ctx, notice{Type: "waiting", Approval: id})
		for state := "pending"; state == "pending"; {
			approval, err := t.Plane.GetApproval(ctx, who, &hutchv1.GetApprovalRequest{Id: id, WaitSeconds: limits.WaitSeconds})
			if err != nil {
				return err
			} else if ctx.Err() != nil {
				return ctx.Err()
			}
			state = approval.State
		}
		t.tell(ctx, notice{Type: "decided"})
	}
}

// ending says why the link ends, and whether to try again.
func (t *terminalLink) ending(ctx context.Context, exit *hutchv1.Exit, err error) notice {
	if err == nil {
		return notice{Type: "ended", Message: "The shell exited with " + strconv.Itoa(int(exit.GetCode())) + "."}
	}
	switch e := fault.From(err); {
	case e.Code == fault.Unauthenticated:
		return notice{Type: "left", Message: "Your session or your membership has ended."}
	case e.Code == fault.ProcessNotFound:
		return notice{Type: "ended", Message: "The shell is gone, as the sandbox was started again from its files."}
	case e.Code == fault.SandboxPaused, e.Code == fault.SandboxNotRunning, e.Code == fault.PermissionDenied:
		return notice{Type: "left", Message: web.Explain(e)}
	case e.Code == fault.Canceled:
		return notice{Type: "retry"}
	case e.Code.Describe().Retryable():
		if !errors.Is(err, context.Canceled) {
			t.Log.WarnContext(ctx, "a terminal was cut off", "error", e.Message, "cause", e.Unwrap())
		}
		return notice{Type: "retry"}
	default:
		return notice{Type: "ended", Message: web.Explain(e)}
	}
}
