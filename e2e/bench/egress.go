package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutch "hutch.dev/hutch/sdk/go"
)

const egressRounds = 9

// egress runs one client in a sandbox, and on the host through each proxy, in turn. The targets are the kernel
// runtime's: on the others the client also pays for a network stack that the baseline's doesn't have.
func (b *bench) egress(ctx context.Context, in *installation) error {
	// First, as the kernel goes on freeing what the rest leaves for a minute.
	if b.runtime == box.Kernel {
		if err := b.idleDoors(); err != nil {
			return err
		}
	}
	var baselines []proxy
	for i := range proxies {
		p, err := b.startProxy(ctx, i)
		if err != nil {
			return err
		}
		defer p.stop()
		baselines = append(baselines, p)
	}
	sb, err := in.client.Create(ctx, hutch.Options{Network: hutch.Allow("bench.test"), VCPU: 2})
	if err != nil {
		return err
	}
	defer sb.Terminate(ctx) //nolint:errcheck // The installation's end does it too.
	self, err := os.Open(world.Self())
	if err != nil {
		return err
	}
	defer self.Close()
	if _, err := sb.Files.Write(ctx, "client", self, 0o755); err != nil {
		return err
	}
	for _, kind := range []string{"connect", "download", "upload"} {
		results := make([]timings, 1+len(baselines))
		for range egressRounds {
			for i := range results {
				time.Sleep(400 * time.Millisecond) // Within the rate of new connections.
				var printed []byte
				if i == 0 {
					var result *hutch.Result
					result, err = sb.Exec(ctx, hutch.Argv("./client", kind))
					printed = append(result.GetStdout(), result.GetStderr()...)
				} else {
					printed, err = exec.CommandContext(ctx, world.Self(), kind, baselines[i-1].address).CombinedOutput()
				}
				took, parseErr := strconv.ParseInt(strings.TrimSpace(string(printed)), 10, 64)
				if err := errors.Join(err, parseErr); err != nil {
					return err
				}
				results[i] = append(results[i], time.Duration(took))
			}
		}
		b.compareEgress(kind, results, baselines)
	}
	return nil
}

func (b *bench) compareEgress(kind string, results []timings, baselines []proxy) {
	show := func(result timings) string {
		if slices.Sort(result); kind == "connect" {
			return fmt.Sprint(result.median().Microseconds(), " µs")
		}
		return fmt.Sprintf("%.0f MiB/s", bulk/(1<<20)/result.median().Seconds())
	}
	target := map[string]string{box.Kernel: "no slower"}[b.runtime]
	for i, p := range baselines {
		own, theirs := show(results[0]), show(results[i+1])
		b.report("egress, "+kind, own, p.name+" "+theirs, target, results[0].median() <= results[i+1].median())
	}
}

// idleDoors weighs what egress adds to a sandbox's network namespace, in the kernel and in the node.
func (b *bench) idleDoors() error {
	const count = 500
	service, err := egress.Open(filepath.Join(b.dir, "doors"), egress.Config{}, slog.Default())
	if err != nil {
		return err
	}
	defer service.Close()
	namespaces := make([]*os.File, count)
	for i := range namespaces {
		err := osthread.Disposable(func() (err error) {
			if err = cell.EnterNetwork(cell.FirstUID); err == nil {
				namespaces[i], err = os.Open("/proc/thread-self/ns/net")
			}
			return err
		})
		if err != nil {
			return err
		}
		defer namespaces[i].Close()
	}
	time.Sleep(settle)
	before := freeMemory()
	for _, namespace := range namespaces {
		door := service.NewDoor(b.dir)
		defer door.Close()
		bundle := &nodev1.Bundle{Layers: []*nodev1.Layer{{Owner: "sandbox", Rules: hutch.Allow("pypi", "npm", "github")}}}
		if err := errors.Join(door.Attach(namespace), door.Set(bundle)); err != nil {
			return err
		}
	}
	time.Sleep(settle)
	each := float64(before-freeMemory()) / count / (1 << 10)
	b.report("egress, memory per idle sandbox", fmt.Sprintf("%.0f KiB", each), "", "under 200 KiB", each > 0 && each < 200)
	return nil
}
