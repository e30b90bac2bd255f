package controlplane

import (
	"context"
	"crypto/ed25519"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const sshConnect = "ssh.connect"

// SSHHostKey is the installation's, for the gateway to sign with. No sandbox has it.
func (p *Plane) SSHHostKey() ed25519.PrivateKey { return p.config.Keys.Steady().SigningKey("ssh host") }

// GetSSHHostKey returns the public key that a connection to a sandbox is answered with.
func (p *Plane) GetSSHHostKey(ctx context.Context, who Actor, sandboxID string) (ed25519.PublicKey, error) {
	a := action{name: "ssh.host_key", needs: ProcessExec, sandbox: sandboxID}
	if err := p.perform(ctx, who, onSandbox(a, new(db.Sandbox), getSandbox(who, sandboxID))); err != nil {
		return nil, err
	}
	return p.SSHHostKey().Public().(ed25519.PublicKey), nil
}

func sshAction(sandboxID, user string) action {
	return action{name: sshConnect, needs: ProcessExec, sandbox: sandboxID, inputs: details{"user": user}, invalid: checkText("user", user, limits.Name)}
}

// ConnectSSH runs serve for as long as an SSH connection lasts. All that is done through it are actions of their own.
// Serve's context ends, with a fault as its cause, when the sandbox or the credential does.
func (p *Plane) ConnectSSH(ctx context.Context, who Actor, sandboxID, user string, serve func(context.Context) error) error {
	var row db.Sandbox
	a := sshAction(sandboxID, user)
	a.act = func(ctx context.Context, _ details) error {
		if err := p.checkEntry(ctx, who, row); err != nil {
			return err
		}
		done, ok := p.sshConnections.Take(row.ID, limits.SSHConnections)
		if !ok {
			return fault.New(fault.LimitExceeded, "sandbox %s already has %d SSH connections", row.ID, limits.SSHConnections).
				Remedy("Close those that are no longer needed, or share one with ControlMaster.")
		}
		defer done()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() { cancel(p.awaitEnd(ctx, row)) }()
		err := serve(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	ctx, stop := p.Stay(ctx, Actor{}) // Perform watches the credential.
	defer stop()
	return p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, sandboxID)))
}

// SwitchSSHUser is for a connection that logs in as another user than ConnectSSH was told.
func (p *Plane) SwitchSSHUser(ctx context.Context, who Actor, sandboxID, user string) error {
	return p.perform(ctx, who, onSandbox(sshAction(sandboxID, user), new(db.Sandbox), getSandbox(who, sandboxID)))
}

// endPoll is how late a connection with no call open learns of its sandbox's end.
const endPoll = 500 * time.Millisecond

// awaitEnd returns why a sandbox can no longer be used.
func (p *Plane) awaitEnd(ctx context.Context, row db.Sandbox) error {
	for live(row) {
		select {
		case <-time.After(endPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
		reading, cancel := detached(ctx)
		err := p.reread(reading, &row)
		if cancel(); err != nil {
			return fault.From(whenAbsent(err, noSandbox(row.ID)))
		}
	}
	return notRunning(row)
}

// ExecOverSSH is StreamExec, which a policy sees as ssh.connect too.
func (p *Plane) ExecOverSSH(ctx context.Context, who Actor, req *hutchv1.StreamExecRequest, send func(*hutchv1.ProcessEvent) error) error {
	c := commandCall(guestproto.OpStream, req.SandboxId, req.Command)
	c.also = append(c.also, policy.Action{Name: sshConnect, Attributes: c.inputs})
	return p.follow(ctx, who, c, 0, 0, send)
}
