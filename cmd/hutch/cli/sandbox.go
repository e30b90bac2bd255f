package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

var liveStates = []string{"starting", "running", "pausing", "paused", "resuming", "terminating"}

func listCommand() *cobra.Command {
	filter := hutch.Filter{Metadata: Pairs{}, PageSize: 1000}
	var all, quiet bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List sandboxes, newest first", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			if !all && len(filter.States) == 0 {
				filter.States = liveStates
			}
			table := newTable()
			if !quiet && !asJSON {
				fmt.Fprintln(table, "ID\tSTATE\tTEMPLATE\tVCPU\tMEMORY\tCREATED\tENDS\tTIER\tMETADATA")
			}
			var atRisk []*hutch.Info
			for info, err := range client.List(cmd.Context(), filter) {
				switch {
				case err != nil:
				case quiet:
					_, err = fmt.Println(info.Id)
				case asJSON:
					err = printJSON(info)
				default:
					_, err = fmt.Fprintln(table, row(info))
				}
				if err != nil {
					return err
				}
				if info.SaveError != "" || info.Pause.GetNoticedAt() != nil || info.Loss != nil || info.CheckpointError != "" && info.EndReason == "" {
					atRisk = append(atRisk, info)
				}
			}
			err := table.Flush()
			for _, info := range atRisk {
				noteRisk(info)
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&all, "all", "a", false, "include ended sandboxes")
	flags.StringSliceVar(&filter.States, "state", nil, "only these: starting, running, pausing, paused, resuming, terminating, terminated")
	flags.StringVar(&filter.Template, "template", "", "only those of this template")
	flags.StringVar(&filter.IDPrefix, "id", "", "only those whose id starts with this")
	flags.StringVar(&filter.ParentID, "parent", "", "only the forks of this sandbox")
	flags.VarP(Pairs(filter.Metadata), "metadata", "m", "only those with this label")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print ids alone")
	return cmd
}

// standing says what state a sandbox is in, and until when.
func standing(s *hutch.Info) (state, ends string) {
	state, ends = s.State, moment(cmp.Or(s.EndedAt, s.ExpiresAt))
	if s.EndReason != "" {
		state += " (" + s.EndReason + ")"
	} else if s.Loss != nil {
		state += " (lost)"
	} else if p := s.Pause; p != nil {
		state += fmt.Sprintf(" (%s, %s, %s)", p.Reason, p.Kept, stored(p.Stored))
		if ends = "kept while suspended"; s.SuspendedAt == nil {
			ends = "deleted " + moment(p.DeleteAt)
		}
	} else if s.SuspendedAt != nil {
		state += " (suspended)"
	}
	return state, ends
}

func row(s *hutch.Info) string {
	state, ends := standing(s)
	return fmt.Sprintf("%s\t%s\t%s\t%d\t%d MiB\t%s\t%s\t%s\t%s", s.Id, state, plain(cmp.Or(s.Template, s.Image)), s.Vcpu, s.MemoryMib,
		moment(s.CreatedAt), ends, s.Tier, formatPairs(s.Metadata))
}

func noteRisk(s *hutch.Info) {
	switch {
	case s.Loss != nil:
		note("%s is lost. %s", s.Id, describeLoss(s))
	case s.SaveError != "":
		note("%s", notSaved(s))
	case s.Pause.GetNoticedAt() != nil:
		note("%s will be deleted at %s, unless it is resumed", s.Id, moment(s.Pause.DeleteAt))
	default:
		note("the last checkpoint of %s failed: %s", s.Id, plain(s.CheckpointError))
	}
}

func notSaved(s *hutch.Info) string {
	if s.EndedAt != nil {
		return fmt.Sprintf("%s has ended, and could not be saved as usual: %s", s.Id, plain(s.SaveError))
	}
	return fmt.Sprintf("%s is not saved yet: %s\n  Its files are kept, and Hutch tries again. `hutch sandbox rm --discard` gives up.", s.Id, plain(s.SaveError))
}

func removeCommand() *cobra.Command {
	var options hutch.EndOptions
	cmd := onSandboxes(&cobra.Command{
		Use: "rm (ID... | --metadata NAME=value)", Aliases: []string{"terminate"},
		Short: "Terminate sandboxes: save their workspaces and volumes, and delete their other files",
	}, &options, (*hutch.Sandbox).End, (*hutch.Client).TerminateMatching, reportEnd)
	cmd.Flags().BoolVar(&options.Discard, "discard", false, "save neither, or give up on a save that keeps failing")
	return cmd
}

// reportEnd fails if what was to outlive a sandbox has not.
func reportEnd(info *hutch.Info) error {
	for _, path := range info.GetWorkspace().GetLeftOut() {
		note("%s: left out %s", info.Id, plain(path))
	}
	switch w := info.GetWorkspace(); {
	case info.GetLoss() != nil:
		noteRisk(info)
	case info.GetSaveError() != "":
		return errors.New(notSaved(info))
	case w.GetPushError() != "":
		return fmt.Errorf("%s has ended, but its workspace was not pushed: %s\n  `hutch workspace push %s REMOTE --revision %s` tries again",
			info.Id, plain(w.PushError), plain(w.Name), w.Revision)
	case w.GetPush() != nil:
		note("%s: pushed %s to %s", info.Id, plain(w.Push.Commit), plain(w.Push.Branch))
	}
	return nil
}
