package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	hutch "hutch.dev/hutch/sdk/go"
)

func drainCommands() []*cobra.Command {
	each := func(use, short, done string, do func(*hutch.Client, context.Context, string) (*hutch.Node, error)) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: cobra.MinimumNArgs(1),
			RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, names []string) error {
				return forEach(names, func(name string) error {
					n, err := do(client, cmd.Context(), name)
					if err == nil {
						note("%s %s", n.Name, done)
					}
					return printForPrograms(n, err)
				})
			}),
		}
	}
	return []*cobra.Command{
		each("cordon NODE...", "Put no more sandboxes on nodes", "takes no new sandboxes", (*hutch.Client).CordonNode),
		each("uncordon NODE...", "Open nodes again, and end their drains", "takes sandboxes", (*hutch.Client).UncordonNode),
		drainCommand(),
	}
}

func drainCommand() *cobra.Command {
	var options hutch.DrainOptions
	var wait bool
	var patience time.Duration
	cmd := &cobra.Command{
		Use: "drain NODE", Short: "Cordon a node, and move its sandboxes to others", Args: cobra.ExactArgs(1), Example: "  hutch admin drain one --wait",
		RunE: asPerson(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			if patience > 0 && !wait {
				return errors.New("--timeout is for --wait")
			}
			n, err := client.DrainNode(cmd.Context(), args[0], options)
			if err != nil {
				return err
			} else if wait {
				return awaitDrain(cmd.Context(), client, n, patience)
			}
			note("%s: %s. `hutch admin node %[1]s` shows how it goes", n.Name, drainProgress(n))
			return printForPrograms(n, nil)
		}),
	}
	cmd.Flags().BoolVar(&options.AllowRestart, "allow-restart", false, "also move those whose memory no other node can restore, which ends their processes")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once the node is empty, or fail once all that is left is stuck")
	cmd.Flags().Var(duration{&patience}, "timeout", "with --wait, fail after this long; the drain goes on")
	return cmd
}

func drainProgress(n *hutch.Node) string {
	if n.Drain.GetDone() {
		return "drained"
	}
	return fmt.Sprintf("sandboxes left: %d, of them stuck: %d; snapshots to store: %d", n.Drain.GetSandboxesLeft(), n.Drain.GetStuck(), n.Drain.GetSnapshotsLeft())
}

func awaitDrain(ctx context.Context, client *hutch.Client, n *hutch.Node, patience time.Duration) error {
	began, said := time.Now(), ""
	for {
		d := n.Drain
		if d == nil {
			return fmt.Errorf("the drain of %s has been called off", n.Name)
		} else if now := drainProgress(n); now != said {
			said = now
			note("%s: %s", n.Name, now)
		}
		switch {
		case d.Done:
			return printForPrograms(n, nil)
		case d.Stuck == d.SandboxesLeft && d.SnapshotsLeft > 0 && n.Status == nil:
			return cmp.Or(printStuck(n), fmt.Errorf("%s is not drained: it doesn't answer, and has snapshots that are not in the store", n.Name))
		case d.Stuck == d.SandboxesLeft && d.SnapshotsLeft == 0:
			return cmp.Or(printStuck(n), fmt.Errorf("%s is not drained: what is left on it can't be moved now. The drain keeps trying until `hutch admin uncordon %[1]s`", n.Name))
		case patience > 0 && time.Since(began) > patience:
			return cmp.Or(printStuck(n), fmt.Errorf("%s is not drained after %v. The drain goes on", n.Name, patience))
		}
		select {
		case <-time.After(min(time.Second/5+time.Since(began)/10, 3*time.Second)): // Each look is on record.
		case <-ctx.Done():
			return ctx.Err()
		}
		// The replica that is asked may be restarting too.
		if now, err := client.Node(ctx, n.Name); err == nil {
			n = now
		} else if e, ok := errors.AsType[*hutch.Error](err); !ok || !e.Retryable {
			return err
		}
	}
}

func printStuck(n *hutch.Node) error {
	stuck := n.Drain.StuckSandboxes
	if len(stuck) == 0 {
		return nil
	} else if len(stuck) < int(n.Drain.Stuck) {
		note("these are the first %d of %d", len(stuck), n.Drain.Stuck)
	}
	return printList("SANDBOX\tORG\tWHY IT IS STUCK", yieldAll(stuck, nil), func(s *hutchv1.StuckSandbox) []any { return []any{s.SandboxId, s.OrgId, s.Reason} })
}
