package sshd

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
)

var loopback = []string{"localhost", "127.0.0.1", "::1"}

// forward serves a channel of ssh's -L, -D or -W.
func (c *connection) forward(ctx context.Context, asked ssh.NewChannel) {
	var target struct { // RFC 4254, 7.2.
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(asked.ExtraData(), &target) != nil || !slices.Contains(loopback, strings.ToLower(target.Host)) {
		_ = asked.Reject(ssh.Prohibited, "Hutch forwards only to the sandbox's own ports: write localhost as the host")
		return
	}
	var channel *forwarded
	err := c.act(ctx, nil, func(ctx context.Context, who controlplane.Actor) error {
		return c.plane.Forward(ctx, who, c.sandboxID, int(target.Port), func() (controlplane.Caller, error) {
			accepted, requests, err := asked.Accept()
			if err != nil {
				return nil, errGone()
			}
			channel = &forwarded{accepted, make(chan struct{})}
			go func() {
				ssh.DiscardRequests(requests)
				close(channel.closed)
			}()
			return channel, nil
		})
	})
	switch {
	case ctx.Err() != nil: // The connection is ending.
	case fault.Is(err, fault.SandboxNotRunning), fault.Is(err, fault.Unauthenticated):
		// It is about to anyway, and a channel has no way to say that it was cut.
		c.stream.Fail(fault.From(err))
	case channel != nil:
		channel.Close()
		// Until the client agrees, it can fill the channel's window.
		channel.AwaitClose()
	case fault.From(err).Code.Describe().Status == "permission_denied":
		_ = asked.Reject(ssh.Prohibited, explain(err))
	default:
		_ = asked.Reject(ssh.ConnectionFailed, explain(err))
	}
}

type forwarded struct {
	ssh.Channel
	closed chan struct{}
}

func (f *forwarded) AwaitClose() { <-f.closed }
