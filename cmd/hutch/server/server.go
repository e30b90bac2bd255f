// Package server has the commands that run Hutch. It wires the parts together, and decides nothing.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/sdnotify"
	"hutch.dev/hutch/nodefleet/offline"
	"hutch.dev/hutch/nodefleet/template"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

// Commands returns the server's commands.
func Commands() []*cobra.Command {
	serve, node := serveCommand().Command, nodeCommand().Command
	return []*cobra.Command{initCommand(), withSecrets(devCommand()), serve, node, shareSettings(adminCommand(), serve, node), doctorCommand()}
}

// Host is this machine's caches, for `hutch template export` and `import`.
var Host = offline.Host{Templates: template.DefaultCache, Kernel: vmkernel.Guest}

var (
	logLevel slog.LevelVar
	log      = newLog("text")
)

// untilSignal runs a command until SIGINT, SIGTERM or SIGHUP.
func untilSignal(run func(context.Context) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		// A closed terminal or pipe must not end a server before it has cleaned up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
		if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
			signals = append(signals, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), signals...)
		defer stop()
		tell(sdnotify.Starting)
		defer context.AfterFunc(ctx, func() { tell(sdnotify.Stopping) })()
		if err := run(ctx); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

// tell is for systemd, where that runs Hutch.
func tell(state func() error) {
	if err := state(); err != nil {
		log.Warn("systemd could not be told how the service is doing", "error", err)
	}
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen HOST:PORT", err)
	}
	return listener, nil
}

// localURL returns an address at which this machine reaches listener.
func localURL(listener net.Addr) string {
	address := *listener.(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
