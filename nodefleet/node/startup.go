package node

import (
	"cmp"
	"context"
	"strings"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
)

// tailSize is how much of a command's output explains its failure.
const tailSize = 2 * limits.KiB

// runStartup starts a template's command in a box, and waits until its checks pass.
func runStartup(ctx context.Context, b box.Box, s guestproto.Startup) error {
	if !s.Command.IsZero() {
		start := &guestproto.Request{Op: guestproto.OpStart, ProcessID: guestproto.StartID, Shell: s.Command.Shell, Argv: s.Command.Argv}
		if err := box.Ask(ctx, b, start, time.Minute, nil); err != nil {
			return refusal("start command", err)
		}
	}
	var probes []*guestproto.Request
	if s.ReadyPort != 0 {
		probes = append(probes, &guestproto.Request{Op: guestproto.OpProbe, Port: uint16(s.ReadyPort)})
	}
	if !s.Ready.IsZero() {
		probes = append(probes, &guestproto.Request{Op: guestproto.OpProbe, Shell: s.Ready.Shell, Argv: s.Ready.Argv, MaxOutput: tailSize})
	}
	patience := time.Duration(cmp.Or(s.ReadySeconds, limits.DefaultReadySeconds)) * time.Second
	for began := time.Now(); len(probes) > 0; {
		left := max(patience-time.Since(began), time.Second)
		probes[0].TimeoutMS = left.Milliseconds()
		exit, said, err := observe(ctx, b, probes[0], left+askPatience)
		if err != nil {
			return refusal("ready check", err)
		} else if exit != nil && exit.Code == 0 {
			probes = probes[1:]
			continue
		}
		if exit := startExit(ctx, b); exit != nil && exit.Code != 0 {
			return fault.New(fault.TemplateNotReady, "the template's start command exited with %d", exit.Code).Because("It printed: %s", startOutput(ctx, b))
		}
		if time.Since(began) > patience {
			return fault.New(fault.TemplateNotReady, "the template was not ready after %v", patience).
				Because("Its check printed: %s\nIts start command printed: %s", said, startOutput(ctx, b))
		}
		select {
		case <-time.After(min(5*time.Millisecond+time.Since(began)/8, time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// refusal blames the template for what its agent refuses.
func refusal(what string, err error) error {
	if e := fault.From(err); e.Code.Describe().Guest {
		return fault.New(fault.TemplateNotReady, "the template's %s can't be run: %s", what, e.Message).Because("%s", e.Cause)
	}
	return err
}

// observe returns how a call's command ended, and the end of what it printed.
func observe(ctx context.Context, b box.Box, req *guestproto.Request, patience time.Duration) (exit *guestproto.Exit, said string, err error) {
	var tail []byte
	err = box.Call(ctx, b, req, patience, guestproto.Handlers{
		Reply: func(reply *guestproto.Reply) error {
			exit = cmp.Or(reply.Exit, exit)
			return nil
		},
		Output: func(_ guestproto.Kind, _ guestproto.OutputHeader, data []byte) error {
			tail = append(tail, data...)
			tail = tail[max(0, len(tail)-tailSize):]
			return nil
		},
	})
	return exit, cmp.Or(strings.TrimSpace(string(tail)), "nothing"), err
}

func startExit(ctx context.Context, b box.Box) (exit *guestproto.Exit) {
	_ = box.Ask(ctx, b, &guestproto.Request{Op: guestproto.OpProcesses}, askPatience, func(reply *guestproto.Reply) error {
		if reply.Process != nil && reply.Process.ID == guestproto.StartID {
			exit = reply.Process.Exit
		}
		return nil
	})
	return exit
}

// startOutput gives up on a command that still runs, once it has had time to send what there is.
func startOutput(ctx context.Context, b box.Box) string {
	_, said, _ := observe(ctx, b, &guestproto.Request{Op: guestproto.OpAttach, ProcessID: guestproto.StartID}, time.Second)
	return said
}
