// Command bench measures Hutch beside its baselines, in one run. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	bin     = flag.String("bin", "bin", "the directory of hutch and hutch-guest")
	samples = flag.Int("samples", 100, "how many times to measure each latency")
)

// command is what every contender runs.
var command = []string{"/usr/bin/true"}

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	// Not in /tmp, which may be memory.
	dir, err := os.MkdirTemp("/var/tmp", "hutch-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{dir: dir, table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	var host unix.Utsname
	_ = unix.Uname(&host)
	fmt.Printf("Linux %s, %d CPUs, %d samples of each latency\n\n", unix.ByteSliceToString(host.Release[:]), runtime.NumCPU(), *samples)
	fmt.Fprintln(b.table, "MEASURE\tHUTCH\tBASELINE\tTARGET\t")

	// Memory goes first, while the kernel has no earlier sandboxes' remains to free.
	for _, step := range []struct {
		poolSize string
		measure  func(context.Context, *installation) error
	}{{"4", b.crowd}, {"4", b.fromPool}, {"0", b.poolEmpty}} {
		if err := b.with(ctx, step.poolSize, step.measure); err != nil {
			return err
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

type bench struct {
	dir    string
	table  *tabwriter.Writer
	missed bool
}

// installation is a `hutch dev` of the benchmark's own.
type installation struct {
	harness.DataDir
	client *hutch.Client
}

func (b *bench) with(ctx context.Context, poolSize string, measure func(context.Context, *installation) error) (err error) {
	in := &installation{DataDir: harness.DataDir(filepath.Join(b.dir, "data"))}
	server, err := in.Start(*bin, harness.FreeAddress(), "--pool-size", poolSize)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if in.client, err = in.Client(); err != nil {
		return err
	}
	defer in.client.Close()
	return measure(ctx, in)
}

func (b *bench) report(measure, got, baseline, target string, met bool) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%s\t%s\n", measure, got, baseline, target, verdict)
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
