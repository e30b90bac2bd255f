package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/nodefleet/doctor"
)

func doctorCommand() *cobra.Command {
	host := doctor.Host{Files: os.DirFS("/")}
	var runtime string
	var asJSON bool
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that this host can run sandboxes, and say how to fix what it lacks", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkRuntime(runtime); err != nil {
				return err
			}
			report := doctor.Examine(cmd.Context(), host, runtime)
			if !asJSON {
				printReport(report)
			} else if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
				return err
			}
			if len(report.Usable) == 0 {
				return errors.New("this host can run no sandbox")
			} else if runtime != "" && !slices.Contains(report.Usable, runtime) {
				return fmt.Errorf("this host can't run the %s runtime", runtime)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&runtime, "runtime", "", "fail unless this runtime can run (default: unless any can)")
	cmd.Flags().StringVar(&host.DataDir, "data-dir", "/var/lib/hutch", "where sandboxes' files would be kept")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func printReport(report doctor.Report) {
	for _, f := range report.Findings {
		fmt.Printf("%-8s %-16s %s\n", f.Verdict, f.Check, f.Detail)
		if len(f.Blocks) > 0 {
			fmt.Printf("%25s Blocks: %s.\n", "", strings.Join(f.Blocks, ", "))
		}
		if f.Fix != "" {
			fmt.Printf("%25s Fix: %s.\n", "", f.Fix)
		}
	}
	fmt.Printf("\nUsable runtimes: %s. A node proves its own when it starts, by running a sandbox.\n", cmp.Or(strings.Join(report.Usable, ", "), "none"))
}
