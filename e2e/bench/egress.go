package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutch "hutch.dev/hutch/sdk/go"
)

const egressRounds = 9

// egress runs one client in a sandbox, and on the host through tinyproxy, in turn. The targets are the kernel
// runtime's: on the others the client also pays for a network stack that the baseline's doesn't have.
func (b *bench) egress(ctx context.Context, in *installation) error {
	proxy, stop, err := b.tinyproxy(ctx)
	if err != nil {
		return err
	}
	defer stop()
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
		var results [2]timings
		for range egressRounds {
			// Within the rate of new connections.
			time.Sleep(time.Second)
			inside, insideErr := sb.Exec(ctx, hutch.Argv("./client", kind))
			beside, besideErr := exec.CommandContext(ctx, world.Self(), kind, proxy).CombinedOutput()
			for i, printed := range []string{string(inside.GetStdout()) + string(inside.GetStderr()), string(beside)} {
				took, err := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
				if err := errors.Join(insideErr, besideErr, err); err != nil {
					return err
				}
				results[i] = append(results[i], time.Duration(took))
			}
		}
		b.compareEgress(kind, results)
	}
	if b.runtime == box.Kernel {
		return b.idleDoors()
	}
	return nil
}

func (b *bench) compareEgress(kind string, results [2]timings) {
	var shown [2]string
	for i, result := range results {
		if slices.Sort(result); kind == "connect" {
			shown[i] = fmt.Sprint(result.median().Microseconds(), " µs")
		} else {
			shown[i] = fmt.Sprintf("%.0f MiB/s", bulk/(1<<20)/result.median().Seconds())
		}
	}
	target := ""
	if b.runtime == box.Kernel {
		target = "no slower"
	}
	b.report("egress, "+kind, shown[0], "tinyproxy "+shown[1], target, results[0].median() <= results[1].median())
}

func (b *bench) tinyproxy(ctx context.Context) (address string, stop func(), err error) {
	address = harness.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	config := filepath.Join(b.dir, "tinyproxy.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "Listen %s\nPort %s\nMaxClients 1000\nTimeout 600\nLogLevel Critical\n", host, port), 0o600); err != nil {
		return "", nil, err
	}
	cmd := exec.CommandContext(ctx, "tinyproxy", "-d", "-c", config)
	if err := cmd.Start(); err != nil {
		return "", nil, fmt.Errorf("%w: `./task bench` installs it", err)
	}
	return address, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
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
	b.report("egress, memory per idle sandbox", fmt.Sprintf("%.0f KiB", each), "", "under 200 KiB", each < 200)
	return nil
}
