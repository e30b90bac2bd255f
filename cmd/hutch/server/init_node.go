package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/doctor"
	"hutch.dev/hutch/nodefleet/firecracker"
)

// This machine's own node.

func tierOf(runtime string) string {
	if runtime == box.Firecracker {
		return firecracker.Tier(os.DirFS("/"))
	}
	return runtime
}

// chooseRuntime takes the strongest that this host has, unless one was named, and fails if that is below the floor.
func (in *installer) chooseRuntime(ctx context.Context, floor string) error {
	if err := checkRuntime(in.runtime); in.noNode || err != nil || tier.Check(floor) != nil {
		return of("runtime", err)
	}
	report := doctor.Examine(ctx, doctor.Host{Files: os.DirFS("/"), DataDir: filepath.Dir(defaultStore)}, "")
	obstacles := func(runtime string) string {
		var all []string
		for _, f := range report.Findings {
			if slices.Contains(f.Blocks, runtime) {
				all = append(all, f.Detail)
			}
		}
		if all == nil {
			return "its KVM is not the CPU's own virtualization"
		}
		return strings.Join(all, "; ")
	}
	named := in.runtime != ""
	for _, runtime := range []string{box.Firecracker, box.GVisor, box.Kernel} {
		// PVM needs a guest kernel of its own, so only the operator can choose it.
		if in.runtime == "" && slices.Contains(report.Usable, runtime) && tierOf(runtime) != tier.PVM {
			in.runtime = runtime
		}
	}
	switch {
	case in.runtime == "":
		return fmt.Errorf("this host can run no sandbox: %s. `hutch doctor` says how to mend that, and --no-node sets up a replica alone", obstacles(box.Kernel))
	case !slices.Contains(report.Usable, in.runtime):
		return fmt.Errorf("this host can't run --runtime %s: %s. `hutch doctor` says how to mend that", in.runtime, obstacles(in.runtime))
	case tier.Meets(tierOf(in.runtime), floor):
		return nil
	}
	why := "its runtime is " + in.runtime
	if !named {
		why = "it can't run Firecracker (" + obstacles(box.Firecracker) + ")"
	}
	return fmt.Errorf("this host can't meet the floor of isolation, which is %s, as %s.\n"+
		"To lower the floor, add --min-tier %s. %s\nOr add --no-node, and run sandboxes on other hosts",
		floor, why, tierOf(in.runtime), describe(box.Info{Name: in.runtime, Tier: tierOf(in.runtime)}))
}

// prepareNode gives the node its identity, unless it has one, and describes it.
func (in *installer) prepareNode(ctx context.Context, plane *controlplane.Plane, node *pflag.FlagSet, floor string) (string, error) {
	runtime := valueOf(node, "runtime")
	if !tier.Meets(tierOf(runtime), floor) {
		in.notes = append(in.notes, fmt.Sprintf("That is below the floor of %s, so this node gets no sandbox: `min-tier: %s` under serve lowers it.", floor, tierOf(runtime)))
	}
	described := describe(box.Info{Name: runtime, Tier: tierOf(runtime)})
	if valueOf(node, "identity") != "" || valueOf(node, "join") != "" {
		return described, nil
	}
	name, err := os.Hostname()
	if err != nil {
		return "", err
	}
	return described, enrolLocalNode(ctx, plane, valueOf(node, "data-dir"), name, valueOf(node, "listen"), tierOf(runtime))
}
