package hutch

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Info describes a sandbox.
type Info = hutchv1.Sandbox

// Sandbox is a handle to one sandbox. It is safe for concurrent use.
type Sandbox struct {
	ID string
	// Files reaches its files as the template's user.
	Files  Files
	client *Client
}

// Never is the Options.Idle of a sandbox that is not paused for being idle.
const Never time.Duration = -1

// Options describe a new sandbox. A zero field takes the default.
type Options struct {
	// Template is NAME, NAME:TAG or NAME@DIGEST. Image is one in a registry instead.
	Template, Image string
	// RegistrySecret names the secret that holds USER:PASSWORD for that registry.
	RegistrySecret string
	// RunEntrypoint starts ENTRYPOINT and CMD in the background, as the process "entrypoint".
	RunEntrypoint            bool
	VCPU, MemoryMiB, DiskMiB int32
	// Env is given to every command.
	Env      map[string]string
	Metadata map[string]string
	// Timeout is how long it runs until OnTimeout, rounded up to a second. The default is an hour.
	Timeout time.Duration
	// OnTimeout is "pause", the default, or "terminate".
	OnTimeout string
	// Idle is how long it may be idle before it is paused. The default is 10 minutes, or Never if OnTimeout is "terminate".
	Idle time.Duration
	// Retention is how long it is kept while paused. The default is 30 days.
	Retention time.Duration
	// Checkpoint is how often its files are stored, so that it can be restored if its node is lost. The default is never.
	Checkpoint time.Duration
	// IdempotencyKey makes a repeated Create return the same sandbox.
	IdempotencyKey string
	// MinTier is the weakest isolation that will do: "kernel", "gvisor", "pvm" or "hardware-kvm".
	MinTier string
	// NodeLabels must all be on the node that runs it.
	NodeLabels map[string]string
	// Network says what it may reach. The default is the project's, else nothing.
	Network *Rules
	// Secrets are the only ones that it gets.
	Secrets []Loan
	// Snapshot is the name or the id of one to start from, instead of a template.
	Snapshot string
	// Memory insists on the snapshot's memory if true, and starts from its files if false. Nil takes the most that can be had.
	Memory *bool
	// InheritSecrets is needed for a snapshot of a sandbox that was handed a secret's value.
	InheritSecrets bool
	// Workspace fills /workspace, with its head or with Revision, and is committed at the end. A new name makes one.
	Workspace, Revision string
	// Output is where the workspace's last revision is pushed at the end.
	Output  *GitOutput
	Volumes []*VolumeMount
	// ForkBudget is how many forks it and its descendants may make from inside, in all.
	ForkBudget int32
	// AutoResume says whether a visitor whom one of its previews lets in wakes it from a pause. Nil is true.
	AutoResume *bool
	// Wait is how long to wait in line for quota, or for room on a node, up to an hour, and before that for a rate. Cancel the context to leave the line.
	Wait time.Duration
}

// Create starts a sandbox, and returns once it takes commands.
func (c *Client) Create(ctx context.Context, o Options) (*Sandbox, error) {
	loans := make([]*hutchv1.SecretLoan, len(o.Secrets))
	for i, loan := range o.Secrets {
		loans[i] = loan.message()
	}
	idle := optional(seconds(o.Idle))
	if o.Idle == Never {
		idle = new(int32)
	}
	info, err := call(context.WithValue(ctx, longerWaitKey{}, o.Wait), c.sandboxes.CreateSandbox, &hutchv1.CreateSandboxRequest{
		Template: o.Template, Vcpu: optional(o.VCPU), MemoryMib: optional(o.MemoryMiB), DiskMib: optional(o.DiskMiB),
		Env: o.Env, Metadata: o.Metadata, TimeoutSeconds: optional(seconds(o.Timeout)), IdempotencyKey: cmp.Or(o.IdempotencyKey, ids.New()),
		MinTier: o.MinTier, NodeLabels: o.NodeLabels, Network: o.Network, Secrets: loans,
		Image: o.Image, RegistrySecret: o.RegistrySecret, RunEntrypoint: o.RunEntrypoint,
		OnTimeout: o.OnTimeout, IdleSeconds: idle, RetentionSeconds: optional(seconds(o.Retention)), CheckpointSeconds: seconds(o.Checkpoint),
		Snapshot: o.Snapshot, Memory: o.Memory, InheritSecrets: o.InheritSecrets, ForkBudget: o.ForkBudget,
		Workspace: o.Workspace, Revision: o.Revision, Output: o.Output, Volumes: o.Volumes, AutoResume: o.AutoResume, WaitSeconds: seconds(o.Wait),
	})
	if err != nil {
		return nil, err
	}
	return c.Sandbox(info.Id), nil
}

// Sandbox returns a handle to an existing sandbox. It makes no call.
func (c *Client) Sandbox(id string) *Sandbox {
	return &Sandbox{ID: id, Files: Files{client: c, sandboxID: id}, client: c}
}

// Filter narrows a list. A zero field matches everything.
type Filter struct {
	// States are any of "starting", "running", "pausing", "paused", "resuming", "terminating" and "terminated".
	States   []string
	Template string
	Metadata map[string]string
	// IDPrefix is the start of an id. ParentID finds the forks of a sandbox.
	IDPrefix, ParentID string
	// PageSize is how many are fetched at a time.
	PageSize int32
}

// List yields sandboxes, newest first. An error is the last thing that it yields.
func (c *Client) List(ctx context.Context, f Filter) iter.Seq2[*Info, error] {
	return pages(func(token string) ([]*Info, string, error) {
		res, err := call(ctx, c.sandboxes.ListSandboxes, &hutchv1.ListSandboxesRequest{
			States: f.States, Template: f.Template, Metadata: f.Metadata, IdPrefix: f.IDPrefix, ParentId: f.ParentID, PageSize: f.PageSize, PageToken: token,
		})
		return res.GetSandboxes(), res.GetNextPageToken(), err
	})
}

// Info returns the sandbox's state, also after it has ended. It doesn't wake a paused one.
func (s *Sandbox) Info(ctx context.Context) (*Info, error) {
	return call(ctx, s.client.sandboxes.GetSandbox, &hutchv1.GetSandboxRequest{SandboxId: s.ID})
}

// SetTimeout sets when the sandbox's timeout passes, counted from now, or from its resume if it is paused.
func (s *Sandbox) SetTimeout(ctx context.Context, timeout time.Duration) (*Info, error) {
	return call(ctx, s.client.sandboxes.SetTimeout, &hutchv1.SetTimeoutRequest{SandboxId: s.ID, TimeoutSeconds: seconds(timeout)})
}

// Terminate ends the sandbox and deletes its files. It is harmless twice.
func (s *Sandbox) Terminate(ctx context.Context) error {
	_, err := s.End(ctx, EndOptions{})
	return err
}

// EndOptions say how a sandbox ends.
type EndOptions struct {
	// Discard neither commits its workspace nor saves what it wrote to volumes. It also gives up on a save that keeps failing.
	Discard bool
}

// End is Terminate with options and a result. A save or a push that failed is no error: see SaveError and Workspace.PushError.
func (s *Sandbox) End(ctx context.Context, o EndOptions) (*Info, error) {
	return call(ctx, s.client.sandboxes.TerminateSandbox, &hutchv1.TerminateSandboxRequest{SandboxId: s.ID, Discard: o.Discard})
}

func pages[T any](fetch func(token string) ([]*T, string, error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for token, first := "", true; first || token != ""; first = false {
			items, next, err := fetch(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			token = next
		}
	}
}

func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// seconds saturates, so that a duration over the limit is refused as that.
func seconds(d time.Duration) int32 {
	if d < 0 {
		return -1
	}
	return int32(min(math.Ceil(d.Seconds()), math.MaxInt32))
}
