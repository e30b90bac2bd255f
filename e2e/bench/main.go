// Command bench measures Hutch beside its baselines, in one run. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/e2e/app"
	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/box"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	bin      = flag.String("bin", "bin", "the directory of hutch and hutch-guest")
	runtimes = flag.String("runtimes", "kernel,gvisor,firecracker", "which to measure")
	boots    = flag.Int("boots", 10, "how many times to measure a virtual machine's boot")
	only     = flag.String("only", "", "measure only one of "+strings.Join(parts, ", "))
	samples  = flag.Int("samples", 100, "how many times to measure each latency")
)

var parts = []string{"create", "egress", "preview", "images", "lifecycle", "code", "sdks", "e2b", "suspension", "audit", "console", "thousand", "fleet"}

// command is what every contender runs.
var command = []string{"/usr/bin/true"}

func main() {
	app.Main()
	if flag.Parse(); flag.NArg() > 0 {
		dial(flag.Args())
		return
	}
	// The servers that egress is measured against are the world's, and nothing else is within reach.
	world.Enter(func() error {
		build := exec.CommandContext(context.Background(), *bin+"/hutch", "admin", "build-base", "python") // And base, which that starts from.
		build.Stderr = os.Stderr
		return build.Run()
	})
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	if *bin, err = filepath.Abs(*bin); err != nil {
		return err
	}
	if *only != "" && !slices.Contains(parts, *only) {
		return errors.New("-only is one of " + strings.Join(parts, ", "))
	}
	if *samples < 1 || *boots < 1 || *manyNodes <= fewNodes || *manyNodes > 10_000 {
		return errors.New("-samples and -boots are at least 1, and -nodes is from 11 to 10000")
	}
	// Not in /tmp, which may be memory.
	dir, err := os.MkdirTemp("/var/tmp", "hutch-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{dir: dir, table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if b.world, err = world.Start(); err != nil {
		return err
	}
	defer b.world.Close()
	stopStripe, err := b.startStripe()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopStripe()) }()
	var host unix.Utsname
	_ = unix.Uname(&host)
	fmt.Printf("Linux %s, %d CPUs\n\n", unix.ByteSliceToString(host.Release[:]), runtime.NumCPU())
	fmt.Fprintln(b.table, "MEASURE\tHUTCH\tBASELINE\tTARGET\t")

	for b.runtime = range strings.SplitSeq(*runtimes, ",") {
		measure := map[string]func(context.Context) error{box.Kernel: b.kernel, box.GVisor: b.gvisor, box.Firecracker: b.firecracker}[b.runtime]
		if measure == nil {
			return fmt.Errorf("there is no runtime %q", b.runtime)
		}
		if wanted("create") {
			err = measure(ctx)
		}
		if err == nil && wanted("egress") && !testhost.InLab() {
			err = b.with(ctx, "0", b.egress)
		}
		if err == nil && wanted("preview") && !testhost.InLab() {
			err = b.with(ctx, "0", b.preview)
		}
		if err == nil && wanted("images") && b.runtime == box.Kernel {
			err = errors.Join(b.with(ctx, "0", b.images), b.with(ctx, "0", b.rebuild))
		}
		if err == nil && wanted("lifecycle") && b.runtime != box.Firecracker {
			err = b.with(ctx, "0", b.lifecycle)
		}
		if err == nil && wanted("code") && b.runtime != box.Firecracker {
			err = b.with(ctx, "4", b.code)
		}
		if err == nil && wanted("sdks") && b.runtime == box.Kernel {
			err = b.with(ctx, "4", b.sdks)
		}
		if err == nil && wanted("e2b") && b.runtime == box.Kernel {
			err = b.with(ctx, "4", b.e2b)
		}
		if err == nil && wanted("suspension") && b.runtime == box.Kernel {
			err = b.with(ctx, "4", b.suspension)
		}
		if err == nil && wanted("audit") && b.runtime == box.Kernel {
			err = b.audit(ctx)
		}
		if err == nil && wanted("console") && b.runtime == box.Kernel {
			err = b.console(ctx)
		}
		if err == nil && wanted("thousand") && b.runtime == box.Kernel {
			err = b.with(ctx, "0", b.thousand)
		}
		if err == nil && wanted("fleet") && b.runtime == box.Kernel {
			err = b.fleet(ctx)
		}
		if err != nil {
			return errors.Join(err, b.table.Flush())
		}
	}
	if err := b.table.Flush(); err != nil {
		return err
	}
	if b.missed {
		return errors.New("a target was missed")
	}
	return nil
}

func wanted(part string) bool { return *only == "" || *only == part }

type bench struct {
	dir     string
	runtime string
	table   *tabwriter.Writer
	missed  bool
	world   *world.World
	// flags are for every replica.
	flags []string
}

// installation is a `hutch dev` of the benchmark's own, with all checks on.
type installation struct {
	harness.DataDir
	server *harness.Process
	// client has a key, and admin the operator's token.
	client, admin *hutch.Client
}

func (b *bench) with(ctx context.Context, poolSize string, measure func(context.Context, *installation) error) (err error) {
	in := &installation{DataDir: harness.DataDir(filepath.Join(b.dir, b.runtime))}
	in.server, err = in.Start(*bin, harness.FreeAddress(), append([]string{"--runtime", b.runtime, "--pool-size", poolSize, "--debug",
		"--resolver", world.Resolver, "--extra-ca", b.world.CAFile, "--allow-private", "127.0.0.1"}, b.flags...)...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.server.Stop()) }()
	if in.client, err = in.Client(); err != nil {
		return err
	}
	defer in.client.Close()
	env := in.Env("admin.env")
	if in.admin, err = hutch.NewClient(hutch.Config{URL: env["HUTCH_URL"], APIKey: env["HUTCH_TOKEN"]}); err != nil {
		return err
	}
	defer in.admin.Close()
	if err := in.turnChecksOn(ctx); err != nil {
		return err
	}
	return measure(ctx, in)
}

func (b *bench) report(measure, got, baseline, target string, met bool) {
	verdict := "met"
	if target == "" {
		verdict = ""
	} else if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%s\t%s\n", b.runtime+": "+measure, got, baseline, target, verdict)
}

// createAndRun is the path that is measured.
func (in *installation) createAndRun(ctx context.Context) (*hutch.Sandbox, error) {
	sb, err := in.client.Create(ctx, hutch.Options{})
	if err != nil {
		return nil, err
	}
	return sb, runIn(ctx, sb)
}

func runIn(ctx context.Context, sb *hutch.Sandbox) error {
	result, err := sb.Exec(ctx, hutch.Argv(command...))
	if err == nil && result.Exit.Code != 0 {
		return fmt.Errorf("the command exited with %d", result.Exit.Code)
	}
	return err
}
