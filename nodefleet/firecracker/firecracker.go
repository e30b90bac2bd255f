// Package firecracker is the runtime that gives each sandbox a virtual machine, with its VMM under the jailer.
// It is the outside half; nodefleet/guest/vm is the inside.
//
// A new sandbox is restored from a snapshot of its template. One that has files already boots from them, and so does
// the first of a tenant's template, which may be the only one.
package firecracker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

// maxVCPU is Firecracker's own limit.
const maxVCPU = 32

// Runtime starts virtual machines.
type Runtime struct {
	// Log is told, at the debug level, where each start's time went.
	Log *slog.Logger

	programs  Programs
	tier      string
	cgroups   cgroup.Driver
	kernel    *vmkernel.Kernel
	initramfs []byte
	snapshots snapshots
	// filtersRead means that the VMM has been found to have real seccomp filters.
	filtersRead atomic.Bool

	// These are changed only by tests, to show what a guard stops.
	shortestFilter int
	vmmArgs        []string
	tamper         func(*guestproto.Renewal)
	noRenew        bool
}

// New returns a runtime whose machines have the agent at guestPath as init. It asks for their kernel, which may have
// to be fetched, only if the host has all else.
func New(ctx context.Context, guestPath string, kernel func() (*vmkernel.Kernel, error)) (_ *Runtime, err error) {
	r := &Runtime{shortestFilter: shortestFilter, Log: slog.New(slog.DiscardHandler), tier: Tier(os.DirFS("/"))}
	if r.cgroups, err = cell.PrepareHost(); err != nil {
		return nil, err
	}
	if r.programs, err = FindPrograms(ctx); err != nil {
		return nil, err
	}
	if err := CheckKVM(); err != nil {
		return nil, err
	}
	agent, err := cell.ReadAgent(guestPath)
	if err != nil {
		return nil, err
	}
	if r.kernel, err = kernel(); err != nil {
		return nil, err
	}
	if r.initramfs, err = r.kernel.Initramfs(vmkernel.File("init", agent)); err != nil {
		return nil, err
	}
	r.snapshots.fit, err = hostFit(r.programs.Version, digest(r.kernel.SHA256, sha256.Sum256(r.initramfs), bootArgs, machineRevision))
	return r, err
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:16])
}

// Info implements box.Runtime.
func (r *Runtime) Info() box.Info {
	// A sandbox's memory has its own kernel and agent, so it outlasts an upgrade of either.
	fit := r.snapshots.fit
	return box.Info{
		MemoryFit: fmt.Sprintf("%s, %s, Linux %s", fit.Runtime, fit.CPU, fit.Host),
		Name:      box.Firecracker, Tier: r.tier, MaxVCPU: maxVCPU,
		Capabilities: []string{box.Linux, box.OwnKernel, box.Mount, box.Namespaces, box.NetAdmin, box.Docker},
	}
}

// Start implements box.Runtime.
func (r *Runtime) Start(ctx context.Context, spec box.Spec) (box.Box, error) {
	s := &start{Runtime: r, spec: spec}
	var err error
	if spec.Drive != nil {
		s.drive = inPool(spec.Drive.Name)
	} else if s.drive, err = template.Drive(ctx, spec.RootFS); err != nil {
		return nil, err
	}
	if s.began = time.Now(); spec.Memory != "" {
		return s.finish(ctx, s.restoreSaved(ctx))
	} else if !spec.Fresh || spec.Build || len(spec.Volumes) > 0 || spec.Rare && !r.snapshots.has(spec) {
		return s.finish(ctx, s.boot(ctx))
	}
	snapshot, err := r.snapshots.use(spec, func(dir string) error { return s.snapshot(ctx, dir) })
	if err != nil {
		return nil, fmt.Errorf("boot and snapshot the template: %w", err)
	}
	b, err := s.finish(ctx, s.restore(ctx, snapshot.dir))
	snapshot.release(err != nil && ctx.Err() == nil)
	return b, err
}

// Forget implements box.Forgetful.
func (r *Runtime) Forget(disks *disk.Pool, scope string) error {
	return r.snapshots.forget(disks, scope)
}

// Adopt implements box.Runtime.
func (r *Runtime) Adopt(dir string) (box.Box, error) {
	c, err := cell.Adopt(dir, box.Firecracker, cell.Recorded(dir))
	if c == nil {
		return nil, err
	}
	m := &machine{Cell: c}
	if err = m.openJail(); !c.Alive() {
		return nil, m.Stop()
	} else if err != nil {
		m.Release()
		return nil, errors.Join(errors.New("open a running machine's jail"), err)
	}
	return m, nil
}
