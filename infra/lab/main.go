// Command lab runs a command where Firecracker works: on this host if it has hardware KVM, and otherwise on
// an emulated one with nested KVM and pure cgroup v2. docs/runtimes.md describes it.
//
//	lab [-emulate] DIR COMMAND...
//
// The command starts in DIR. The emulated host has a copy of that, and of Hutch's cache. It sees all other files
// of this host read-only, except those in /run, /tmp and /var/tmp, and it has no network.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/firecracker"
)

var (
	emulate   = flag.Bool("emulate", false, "use the emulated host even if this one has hardware KVM")
	cpus      = flag.Int("cpus", 1, "the emulated host's CPUs, which share one real one")
	memoryMiB = flag.Int("memory-mib", 8192, "the emulated host's memory")
)

func main() {
	flag.Parse()
	if flag.NArg() < 2 {
		fmt.Fprintln(os.Stderr, "usage: lab [flags] DIR COMMAND...")
		flag.PrintDefaults()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	code, err := run(ctx, flag.Arg(0), flag.Args()[1:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		code = 1
	}
	os.Exit(code)
}

func run(ctx context.Context, dir string, command []string) (code int, err error) {
	if *emulate || firecracker.CheckKVM() != nil || firecracker.Tier(os.DirFS("/")) != tier.HardwareKVM {
		return runEmulated(ctx, dir, command)
	}
	fmt.Fprintln(os.Stderr, "This host has hardware KVM, so nothing is emulated.")
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}
