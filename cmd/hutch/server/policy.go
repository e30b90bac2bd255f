package server

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/policy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func adminPolicyCommand() *cobra.Command {
	return planeCommand("policy FILE", "Apply the system's policy, which holds for every org; the FILE none removes it",
		func(ctx context.Context, plane *controlplane.Plane, args []string) (err error) {
			req := &hutchv1.ApplyPolicyRequest{Level: policy.System, Remove: args[0] == "none"}
			if !req.Remove {
				if req.Source, err = cli.ReadPolicy(args[0]); err != nil {
					return err
				}
			}
			operator, _, err := plane.Operator(ctx)
			if err != nil {
				return err
			}
			applied, err := plane.ApplyPolicy(ctx, operator, req)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			cli.PrintApplied(applied)
			return nil
		})
}
