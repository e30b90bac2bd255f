package controlplane

import (
	"context"
	"strings"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Launch is a running command, and what it was started with.
type Launch struct {
	*hutchv1.Process
	Given guestproto.Launch
}

// ListLaunches is ListProcesses for the commands that run. It takes process.exec, as it shows their variables.
func (p *Plane) ListLaunches(ctx context.Context, who Actor, req *hutchv1.ListProcessesRequest) ([]Launch, error) {
	var all []Launch
	c := guestCall{
		action:  action{name: "process.list", needs: ProcessRead, sandbox: req.SandboxId, invalid: who.Require("listing commands whole", ProcessExec)},
		request: guestproto.Request{Op: guestproto.OpProcesses, Thorough: true},
	}
	size := 0
	c.Reply = func(reply *guestproto.Reply) error {
		if reply.Process == nil {
			return errBadAnswer()
		}
		l := Launch{Process: processMessage(reply.Process)}
		// An older agent has only the start of its text, and that is all that a shell session's step shows.
		if l.Given.Shell = l.Command; reply.Process.Launch != nil && !strings.HasPrefix(reply.Process.Launch.Shell, sessionPrefix) {
			l.Given = *reply.Process.Launch
		}
		if size += l.Given.Size() + len(l.Id) + len(l.User) + len(l.Command) + limits.Name; size > limits.Request {
			return errBadAnswer()
		} else if l.Exit == nil {
			all = append(all, l)
		}
		return nil
	}
	if err := p.callGuest(ctx, who, c); err != nil {
		return nil, err
	}
	return all, nil
}
