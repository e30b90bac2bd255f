package e2b

import (
	"slices"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type processInput struct{ Input struct{ Stdin, Pty []byte } }

type inputRequest struct {
	processSelector
	processInput
}

func sendInput(c *call, asked *inputRequest) (empty, error) {
	p, err := c.running(&asked.processSelector)
	if err == nil {
		err = c.writeInput(p, asked.processInput)
	}
	return empty{}, err
}

func (c *call) writeInput(p *hutchv1.Process, in processInput) error {
	for data := range slices.Chunk(append(in.Input.Stdin, in.Input.Pty...), limits.Stdin) {
		if _, err := do(c, c.plane.WriteStdin, &hutchv1.WriteStdinRequest{SandboxId: c.sandbox, ProcessId: p.Id, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

// streamInput makes an action of each piece, under the policy of its time.
func streamInput(s *stream) error {
	var p *hutchv1.Process
	for {
		var event struct {
			Start     *processSelector
			Data      *processInput
			Keepalive *empty
		}
		more, err := s.receive(&event)
		if err != nil {
			return err
		} else if !more {
			return s.send(empty{})
		} else if s.who, err = s.plane.Renew(s.ctx, s.who); err != nil {
			return err
		}
		switch {
		case event.Start != nil:
			p, err = s.running(event.Start)
		case event.Data != nil && p == nil:
			err = invalid("input came before the command was named")
		case event.Data != nil:
			err = s.writeInput(p, *event.Data)
		}
		if err != nil {
			return err
		}
	}
}

func closeStdin(c *call, asked *processSelector) (empty, error) {
	p, err := c.running(asked)
	if err == nil {
		_, err = do(c, c.plane.WriteStdin, &hutchv1.WriteStdinRequest{SandboxId: c.sandbox, ProcessId: p.Id, Close: true})
	}
	return empty{}, err
}
