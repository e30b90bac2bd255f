package sshd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	hangUpPatience = 5 * time.Second
	exitBrokenPipe = 128 + 13
)

// runCommand is the job of a command or a shell.
func (s *session) runCommand(ctx context.Context) (uint32, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var exit *hutchv1.Exit
	started := false
	req := &hutchv1.StreamExecRequest{SandboxId: s.sandboxID, Command: s.command}
	err := s.act(ctx, req, func(asking context.Context, who controlplane.Actor) error {
		return s.plane.ExecOverSSH(asking, who, req, func(event *hutchv1.ProcessEvent) error {
			switch {
			case event.GetStarted() != nil && !started:
				started = true
				// A key that is pressed as the sandbox pauses must not wake it.
				go s.passInput(controlplane.WithoutWaking(ctx), stop)
				go s.passRequests(controlplane.WithoutWaking(ctx))
			case event.GetStdout() != nil && s.unread.Load():
				return errGone()
			case event.GetStdout() != nil:
				return write(s.channel, event.GetStdout().Data)
			case event.GetStderr() != nil:
				return s.writeStderr(event.GetStderr().Data)
			case event.GetExit() != nil:
				exit = event.GetExit()
			}
			return nil
		})
	})
	if err != nil && started && !fault.Is(err, fault.SandboxPaused) && !fault.Is(err, fault.SandboxNotRunning) {
		s.abandon(ctx)
	}
	if s.unread.Load() && fault.Is(err, fault.Canceled) {
		return exitBrokenPipe, nil
	}
	for _, d := range exit.GetDenials() {
		place := strings.TrimSuffix(fmt.Sprintf("%s:%d", d.Host, d.Port), ":0") // A name's lookup has no port.
		s.tell(fmt.Sprintf("denied %s (%s). %s", place, d.Rule, d.Remediation))
	}
	if limit := exit.GetLimit(); limit != nil {
		s.tell(limit.Message + ". " + limit.Remediation)
	}
	return uint32(exit.GetCode()), err
}

// abandon hangs up on a command that nobody follows any more. Its input stays open, as that may not be whole.
func (s *session) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(controlplane.WithoutWaking(context.WithoutCancel(ctx)), hangUpPatience)
	defer cancel()
	_ = s.signal(ctx, "SIGHUP")
}

func (s *session) signal(ctx context.Context, name string) error {
	_, err := ask(ctx, s.connection, s.plane.SignalProcess, &hutchv1.SignalProcessRequest{SandboxId: s.sandboxID, ProcessId: s.command.Id, Signal: name})
	return err
}

// passInput sends, in each call, what has arrived during the last.
func (s *session) passInput(ctx context.Context, giveUp func(error)) {
	buf := make([]byte, 4*limits.KiB)
	for ctx.Err() == nil {
		n, end := s.channel.Read(buf)
		// A channel that is cut ends like one whose input is whole. Only one that is still open answers.
		if end != nil {
			if _, err := s.channel.SendRequest("keepalive@openssh.com", true, nil); err != nil {
				return
			}
		}
		_, err := ask(ctx, s.connection, s.plane.WriteStdin, &hutchv1.WriteStdinRequest{SandboxId: s.sandboxID, ProcessId: s.command.Id, Data: buf[:n], Close: end != nil})
		switch {
		case ctx.Err() != nil, fault.Is(err, fault.StdinClosed):
			return
		case err != nil && s.command.Pty == nil: // Input with a hole in it must not pass for whole.
			giveUp(err)
		case err != nil:
			s.tell(explain(err))
		}
		if end != nil {
			return
		} else if n == len(buf) && n < limits.MiB {
			buf = make([]byte, 4*n)
		}
	}
}

func (s *session) passRequests(ctx context.Context) {
	for {
		var err error
		select {
		case size := <-s.sizes:
			_, err = ask(ctx, s.connection, s.plane.ResizeTerminal, &hutchv1.ResizeTerminalRequest{SandboxId: s.sandboxID, ProcessId: s.command.Id, Size: size})
		case name := <-s.signals:
			err = s.signal(ctx, name)
		case <-ctx.Done():
			return
		}
		if err != nil && ctx.Err() == nil {
			s.tell(explain(err))
		}
	}
}
