package hutch

import (
	"cmp"
	"context"
	"math"
	"time"

	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// PauseOptions say what a pause keeps, and when it returns.
type PauseOptions struct {
	// Memory insists on keeping processes if true, and keeps files only if false. Nil keeps the most that the runtime can.
	Memory *bool
	// WaitStored returns only once the pause would survive the loss of its node.
	WaitStored bool
}

// Pause stops the sandbox until a call needs it. The result's Pause says what was kept. It is harmless twice.
func (s *Sandbox) Pause(ctx context.Context, o PauseOptions) (*Info, error) {
	return call(ctx, s.client.sandboxes.PauseSandbox, &hutchv1.PauseSandboxRequest{SandboxId: s.ID, Memory: o.Memory, WaitStored: o.WaitStored})
}

// ResumeOptions say what a resume begins with.
type ResumeOptions struct {
	// Memory insists on the kept processes if true, and starts from files if false. Nil takes the most that can be had.
	Memory *bool
}

// Resume wakes the sandbox, as any call into it does. The result's Restored says with what. It is harmless twice.
func (s *Sandbox) Resume(ctx context.Context, o ResumeOptions) (*Info, error) {
	return call(ctx, s.client.sandboxes.ResumeSandbox, &hutchv1.ResumeSandboxRequest{SandboxId: s.ID, Memory: o.Memory})
}

// ForkOptions describe a fork's children. A zero field takes the parent's.
type ForkOptions struct {
	// Memory is as for a pause. The kernel runtime forks files only.
	Memory *bool
	// InheritSecrets is needed if the sandbox was handed a secret's value.
	InheritSecrets bool
	Timeout        time.Duration
	OnTimeout      string
	// Metadata is added to the parent's.
	Metadata map[string]string
	// IdempotencyKey makes a repeated Fork return the same children.
	IdempotencyKey string
}

// Fork starts n copies of the sandbox, and returns once all take commands. If one fails to, none is left.
func (s *Sandbox) Fork(ctx context.Context, n int, o ForkOptions) ([]*Sandbox, error) {
	count := int32(min(max(n, 0), math.MaxInt32)) // Out of range, it must not wrap into range.
	res, err := call(ctx, s.client.sandboxes.ForkSandbox, &hutchv1.ForkSandboxRequest{
		SandboxId: s.ID, Count: &count, Memory: o.Memory, InheritSecrets: o.InheritSecrets,
		TimeoutSeconds: optional(seconds(o.Timeout)), OnTimeout: o.OnTimeout, Metadata: o.Metadata, IdempotencyKey: cmp.Or(o.IdempotencyKey, ids.New()),
	})
	var children []*Sandbox
	for _, child := range res.GetSandboxes() {
		children = append(children, s.client.Sandbox(child.Id))
	}
	return children, err
}

// RollBackOptions say what a rollback begins with.
type RollBackOptions struct {
	// Memory is as for a resume.
	Memory *bool
	// InheritSecrets is needed if the sandbox had been handed a secret's value by then.
	InheritSecrets bool
}

// RollBack puts the sandbox back to one of its own snapshots, given by name or id. What it did since is lost.
func (s *Sandbox) RollBack(ctx context.Context, snapshot string, o RollBackOptions) (*Info, error) {
	return call(ctx, s.client.sandboxes.RollBackSandbox, &hutchv1.RollBackSandboxRequest{
		SandboxId: s.ID, Snapshot: snapshot, Memory: o.Memory, InheritSecrets: o.InheritSecrets,
	})
}

// Loss says since when a sandbox is lost, and what Restore would start it from.
type Loss = hutchv1.Loss

// RestoreOptions say what a restore begins with.
type RestoreOptions = RollBackOptions

// Restore starts a lost sandbox again from its newest snapshot or checkpoint, without what it did since. Before
// Info.Loss.RestorableAt the error is lease_holds. For a sandbox that is not lost it is Resume, so it is harmless twice.
func (s *Sandbox) Restore(ctx context.Context, o RestoreOptions) (*Info, error) {
	return call(ctx, s.client.sandboxes.RestoreSandbox, &hutchv1.RestoreSandboxRequest{SandboxId: s.ID, Memory: o.Memory, InheritSecrets: o.InheritSecrets})
}
