package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cores"
	"hutch.dev/hutch/nodefleet/egress"
	"hutch.dev/hutch/nodefleet/firecracker"
	"hutch.dev/hutch/nodefleet/gvisor"
	"hutch.dev/hutch/nodefleet/kernel"
	"hutch.dev/hutch/nodefleet/node"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

// nodeFlags are shared by `hutch node` and `hutch dev`.
type nodeFlags struct {
	runtime, tier          string
	poolSize, maxSandboxes int
	poolBudget, cacheMiB   int
	debug                  bool
	mbit                   int
	lease                  time.Duration
	pinCPUs                bool
	version                func() string
	outboundFlags
}

func (f *nodeFlags) addTo(cmd *cobra.Command, defaultRuntime, runtimeHelp string) {
	cmd.Flags().StringVar(&f.runtime, "runtime", defaultRuntime, "what isolates sandboxes: "+strings.Join(box.Runtimes, ", ")+runtimeHelp)
	cmd.Flags().StringVar(&f.tier, "tier", "", "the tier to declare, which the runtime must reach on this host (default: the best that it does)")
	cmd.Flags().BoolVar(&f.debug, "debug", false, "also log how long each virtual machine took to start")
	cmd.Flags().IntVar(&f.poolSize, "pool-size", 4, "how many started sandboxes of the base template to keep ready")
	cmd.Flags().IntVar(&f.poolBudget, "pool-budget", 0, "how many to keep ready in all, of whatever is in demand (default: four times --pool-size)")
	cmd.Flags().IntVar(&f.cacheMiB, "cache-mib", 0, "how much of the disk tenants' templates may take (default: half)")
	cmd.Flags().IntVar(&f.maxSandboxes, "max-sandboxes", 1000, "how many sandboxes to run at most")
	cmd.Flags().IntVar(&f.mbit, "egress-mbit", limits.DefaultMbit, "each sandbox's bandwidth in each direction, in megabits a second")
	cmd.Flags().BoolVar(&f.pinCPUs, "pin-cpus", false, "give each org whole cores of its own, and refuse an org for which there is none")
	f.version = func() string { return cmd.Root().Version }
	f.outboundFlags.addTo(cmd)
}

func checkRuntime(name string) error {
	if name != "" && !slices.Contains(box.Runtimes, name) {
		return fmt.Errorf("there is no runtime %q: use one of %s", name, strings.Join(box.Runtimes, ", "))
	}
	return nil
}

func (f *nodeFlags) check() error {
	err := errors.Join(
		within("pool-size", f.poolSize, 0, 1000), within("max-sandboxes", f.maxSandboxes, 1, 5000), within("egress-mbit", f.mbit, 1, 1_000_000),
		unless(f.poolBudget == 0 || f.poolBudget >= f.poolSize && f.poolBudget <= 5000, "--pool-budget is from --pool-size to 5000"),
		unless(f.cacheMiB >= 0 && f.cacheMiB <= 1<<30, "--cache-mib is from 1 to 1073741824"),
		f.connect(), of("runtime", checkRuntime(f.runtime)),
	)
	if f.tier != "" {
		err = errors.Join(err, of("tier", tier.Check(f.tier)))
	}
	return err
}

// open starts a node in dir, after building what the runtime lacks.
func (f *nodeFlags) open(ctx context.Context, dir, runtime string) (_ *node.Node, err error) {
	if f.debug {
		logLevel.Set(slog.LevelDebug)
	}
	config := node.Config{Tier: f.tier, Templates: template.DefaultCache, PoolSize: f.poolSize, MaxSandboxes: f.maxSandboxes, Log: log}
	config.PoolBudget, config.CacheBytes = cmp.Or(f.poolBudget, 4*f.poolSize), int64(f.cacheMiB)*limits.MiB
	config.Egress = egress.Config{Network: f.network, Mbit: f.mbit, Lease: f.lease}
	if config.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if config.Version = f.version(); f.pinCPUs {
		if config.Cores, err = cores.OfHost(); err != nil {
			return nil, fmt.Errorf("--pin-cpus: %w", err)
		}
	}
	if config.Runtime, err = newRuntime(ctx, runtime); err != nil {
		return nil, err
	}
	if _, err := config.Templates.EnsureBase(ctx, os.Stderr); err != nil {
		return nil, err
	}
	n, err := node.Open(ctx, config)
	if err == nil && slices.Contains(n.Info().Capabilities, box.Docker) {
		if _, err := config.Templates.Ensure(ctx, template.Docker, os.Stderr); err != nil {
			log.Warn("the node runs without the docker template: run `hutch admin build-base docker`, or import it", "error", err)
		}
	}
	return n, err
}

func newRuntime(ctx context.Context, name string) (box.Runtime, error) {
	agent, err := findAgent()
	if err != nil {
		return nil, err
	}
	switch name {
	case box.GVisor:
		return gvisor.New(ctx, agent)
	case box.Firecracker:
		r, err := firecracker.New(ctx, agent, func() (*vmkernel.Kernel, error) { return vmkernel.Guest.Ensure(ctx, os.Stderr) })
		if err != nil {
			return nil, err
		}
		r.Log = log
		return r, nil
	}
	return kernel.New(agent)
}

// openBest is open for `hutch dev`, which may have to choose the runtime. It also returns why it is that one.
func (f *nodeFlags) openBest(ctx context.Context, dir string) (n *node.Node, why string, err error) {
	if f.runtime != "" {
		n, err = f.open(ctx, dir, f.runtime)
		return n, "", err
	}
	if kept, err := node.RuntimeOf(dir); err != nil {
		return nil, "", err
	} else if kept != "" {
		n, err = f.open(ctx, dir, kept)
		return n, "The sandboxes that are already in this data directory keep their runtime.", err
	}
	if _, err = firecracker.FindPrograms(ctx); err == nil {
		err = firecracker.CheckKVM()
	}
	// PVM would take a minute to show that it can't boot the guest kernel.
	if err == nil && firecracker.Tier(os.DirFS("/")) == tier.PVM {
		err = errors.New("this host's KVM is PVM, not the CPU's own virtualization")
	}
	if err == nil {
		if n, err = f.open(ctx, dir, box.Firecracker); err == nil || ctx.Err() != nil {
			return n, "", err
		}
	}
	why = fmt.Sprintf("Firecracker was not chosen: %v. `hutch doctor` checks this host.", err)
	n, err = f.open(ctx, dir, box.Kernel)
	return n, why, err
}

// describe says what a node's runtime means for those who use it.
func describe(info box.Info) string {
	return fmt.Sprintf("Sandboxes use the %s runtime, of the tier %s: %s.", info.Name, info.Tier, map[string]string{
		box.Kernel:      "they share this host's kernel, so a bug in that could let one out. Don't run strangers' code on it",
		box.GVisor:      "gVisor's kernel stands between each and this host's. Some programs are slower there, and a few don't work",
		box.Firecracker: "each is a virtual machine with its own kernel",
	}[info.Name])
}
