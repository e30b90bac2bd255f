package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/builder"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/plan"
	"hutch.dev/hutch/internal/pulse"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// buildLease is how long a build's sandbox outlives its replica.
const buildLease = 2 * time.Minute

// worker is the builder with the rights that it needs in the build's own sandboxes. The records name its credential.
func (b *build) worker() Actor {
	who := b.who
	who.permissions = append(slices.Clone(who.permissions), SandboxManage, ProcessRead, ProcessExec, FilesRead, FilesWrite)
	// The build as a whole ends with its credential, which need not have these.
	who.digest = ""
	return who
}

// tidier is the worker where it does nothing that the builder chose.
func (b *build) tidier() Actor {
	who := b.worker()
	who.tidying = true
	return who
}

// withSandbox gives use a sandbox that is created as any other, and so placed, limited and recorded.
func (b *build) withSandbox(ctx context.Context, of *stored, rules *netpolicy.Layer, secrets []string, use func(db.Sandbox) error) error {
	req := &hutchv1.CreateSandboxRequest{
		Vcpu: &b.vcpu, MemoryMib: &b.memoryMiB, DiskMib: &b.diskMiB,
		TimeoutSeconds: new(b.who.bounds().fit(int32(buildLease.Seconds()), 1, plan.SandboxSeconds)), OnTimeout: onTimeoutTerminate,
		NodeLabels: b.req.NodeLabels, Metadata: map[string]string{"hutch.build": b.ref.name},
	}
	for _, name := range secrets {
		req.Secrets = append(req.Secrets, &hutchv1.SecretLoan{Name: name})
	}
	who := b.worker()
	var err error
	if req.WaitSeconds, err = b.waitOfBuild(ctx, who.orgID); err != nil {
		return err
	}
	row, err := b.create(ctx, who, req, origin{template: b.ref, stored: of, build: &buildSandbox{b.floor, b.node, rules}}, nil)
	if err != nil {
		return err
	}
	b.node = row.Node
	defer func() {
		// If this fails, its timeout ends it.
		_, _ = b.TerminateSandbox(context.WithoutCancel(ctx), b.tidier(), &hutchv1.TerminateSandboxRequest{SandboxId: row.ID})
	}()
	defer pulse.Every(buildLease/4, func() {
		_, _ = b.queries.SetSandboxTimeout(ctx, db.SetSandboxTimeoutParams{OrgID: row.OrgID, Project: row.Project, ID: row.ID, TimeoutSeconds: *req.TimeoutSeconds})
	})()
	return use(row)
}

var offline, _ = netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Mode: netpolicy.None})

// try shows that a new template starts, gets ready and has its USER, before any name points at it.
func (b *build) try(ctx context.Context, built *image.Image) error {
	b.Note("Starting a sandbox from it.")
	return b.withSandbox(ctx, newStored(b.org, built, false), offline, nil, func(row db.Sandbox) error {
		_, err := b.StatFile(ctx, b.tidier(), &hutchv1.StatFileRequest{SandboxId: row.ID, Path: "/"})
		if fault.Is(err, fault.UserNotFound) {
			return fault.New(fault.BuildFailed, "the image's USER is %.100q: %s", built.Config.User, fault.From(err).Message).
				Because("No command could run as it.").Remedy("Create the user first, or give USER a number.")
		} else if s := built.Startup(); err == nil && !s.Command.IsZero() && s.Ready.IsZero() && s.ReadyPort == 0 {
			return b.watchStart(ctx, row)
		}
		return err
	})
}

// startWatch is how long a start command that has no ready check is given to fail.
const startWatch = time.Second

func (b *build) watchStart(ctx context.Context, row db.Sandbox) error {
	watch, cancel := context.WithTimeout(ctx, startWatch)
	defer cancel()
	var end ending
	err := b.AttachProcess(watch, b.tidier(), &hutchv1.AttachProcessRequest{SandboxId: row.ID, ProcessId: guestproto.StartID}, func(event *hutchv1.ProcessEvent) error {
		end.note(event)
		return nil
	})
	if end.exit.GetCode() != 0 {
		return fault.New(fault.TemplateNotReady, "the template's start command exited with %d", end.exit.Code).Because("It printed: %s", end.printed())
	} else if watch.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Run implements builder.Host.
func (b *build) Run(ctx context.Context, step builder.Step, read func(io.Reader) error) error {
	rules := b.rules
	if step.Offline {
		rules = offline
	}
	return b.withSandbox(ctx, newStored(b.org, step.Image, true), rules, b.secrets, func(row db.Sandbox) error {
		if err := b.exec(ctx, row, step); err != nil {
			return err
		}
		node, err := b.fleet.Node(row.Node)
		if err != nil {
			return err
		}
		return image.Pipe(func(to io.Writer) error {
			return node.Changes(ctx, row.ID, step.Skip, &changesWriter{to, int64(row.DiskMib)*limits.MiB + limits.ExpansionFloor})
		}, read)
	})
}

// changesWriter bounds a step's layer by its disk, which files with holes, or a hostile agent, could exceed.
type changesWriter struct {
	io.Writer
	left int64
}

func (w *changesWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, fault.New(fault.BuildFailed, "its files are larger than its disk").Because("A file with holes counts at its full size.")
	}
	return w.Writer.Write(p)
}

// outputTail is how much of what a step has printed its error repeats.
const outputTail = limits.KiB

// ending is how a command has ended, and what it printed last.
type ending struct {
	exit *hutchv1.Exit
	tail []byte
}

// note returns the event's output.
func (e *ending) note(event *hutchv1.ProcessEvent) []byte {
	data := cmp.Or(event.GetStdout(), event.GetStderr()).GetData()
	e.exit, e.tail = cmp.Or(event.GetExit(), e.exit), append(e.tail, data...)
	e.tail = e.tail[max(0, len(e.tail)-outputTail):]
	return data
}

func (e *ending) printed() string { return cmp.Or(strings.TrimSpace(string(e.tail)), "nothing") }

func (b *build) exec(ctx context.Context, row db.Sandbox, step builder.Step) error {
	egress, err := egressOf(row)
	if err != nil {
		return err
	}
	placeholders, command := map[string]string{}, &hutchv1.Command{Shell: step.Shell, Argv: step.Argv, Env: map[string]string{}}
	for _, l := range egress.loans {
		placeholders[l.Name] = l.Placeholder
	}
	for variable, name := range step.SecretEnv {
		command.Env[variable] = placeholders[name]
	}
	for path, name := range step.SecretFiles {
		file := &hutchv1.StatFileRequest{SandboxId: row.ID, Path: path, User: "0"}
		if _, err := b.WriteFile(ctx, b.worker(), file, new(uint32(0o444)), strings.NewReader(placeholders[name])); err != nil {
			return err
		}
	}
	var end ending
	err = b.StreamExec(ctx, b.worker(), &hutchv1.StreamExecRequest{SandboxId: row.ID, Command: command}, func(event *hutchv1.ProcessEvent) error {
		if output := end.note(event); output != nil {
			return b.emit(&hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Output{Output: output}})
		}
		return nil
	})
	if e := fault.From(err); err != nil && e.Code.Describe().Guest && e.Code != fault.Internal {
		return fault.New(fault.BuildFailed, "%s", e.Message).Because("%s", e.Cause)
	} else if err != nil || end.exit.Code == 0 {
		return err
	}
	return stepFailure(end.exit, end.printed())
}

func stepFailure(exit *hutchv1.Exit, printed string) error {
	e := fault.New(fault.BuildFailed, "it exited with %d", exit.Code).Because("It printed: %s", printed)
	if exit.Limit != nil {
		e.Message += ": " + exit.Limit.Message
		return e.Remedy("Give the build more with memory_mib or disk_mib. The steps before it are cached.")
	}
	if len(exit.Denials) > 0 {
		denial := exit.Denials[0]
		e.Message += fmt.Sprintf(", after the network denied %s (%s)", denial.Host, denial.Rule)
		return e.Remedy("%s The steps before it are cached.", denial.Remediation)
	}
	return e
}
