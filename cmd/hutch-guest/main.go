// Command hutch-guest is PID 1 in every sandbox. A node starts it; people don't.
package main

import (
	"fmt"
	"os"
	"slices"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest"
	"hutch.dev/hutch/nodefleet/guest/jail"
	"hutch.dev/hutch/nodefleet/guest/self"
	"hutch.dev/hutch/nodefleet/guest/sentry"
	"hutch.dev/hutch/nodefleet/guest/vm"
)

func main() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "hutch-guest runs only as PID 1 of a sandbox. To run Hutch, use `hutch dev`.")
		os.Exit(2)
	}
	run := runJailed
	if slices.Contains(os.Args, guestproto.ArgVM) {
		run = vm.Run
	} else if slices.Contains(os.Args, guestproto.ArgSentry) {
		run = sentry.Run
	}
	fmt.Fprintln(os.Stderr, "hutch-guest:", run())
	os.Exit(1)
}

func runJailed() error {
	config, err := jail.Enter()
	if err != nil {
		return jail.Report(err)
	}
	self.Serve(jail.FDSelf)
	agent := guest.New(config)
	if err := jail.Report(nil); err != nil {
		return err
	}
	return agent.Serve(guestproto.FDListener)
}
