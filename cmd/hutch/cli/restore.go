package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func restoreCommand() *cobra.Command {
	var options hutch.RestoreOptions
	cmd := &cobra.Command{
		Use: "restore ID...", Short: "Start lost sandboxes again from their last snapshots or checkpoints, without what they did since", Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, ids []string) error {
			return forEach(ids, func(id string) error {
				// Only for the note, so that failing to read it fails nothing.
				before, unread := client.Sandbox(id).Info(cmd.Context())
				info, err := client.Sandbox(id).Restore(cmd.Context(), options)
				if err == nil && unread == nil && info.RestoredAt.AsTime().Equal(before.RestoredAt.AsTime()) {
					note("%s is not lost, and goes on as it was", info.Id)
				} else if loss := before.GetLoss(); err == nil && loss != nil {
					note("%s: restored %s from its %s of %s", info.Id, info.Restored, loss.Source, moment(loss.SourceAt))
				} else {
					noteRestored(info)
				}
				return printForPrograms(info, err)
			})
		}),
	}
	addMemoryFlag(cmd, &options.Memory)
	addInheritFlag(cmd, &options.InheritSecrets)
	return cmd
}

// describeLoss is empty for a sandbox that is not lost.
func describeLoss(s *hutch.Info) string {
	loss := s.GetLoss()
	if loss == nil {
		return ""
	}
	what := "Its node has been unreachable since " + moment(loss.Since)
	if loss.Reason == "missing" {
		what = "Its node no longer has it"
	}
	switch {
	case s.EndReason != "":
		return fmt.Sprintf("%s. It is freed when that returns, or at %s", what, moment(loss.RestorableAt))
	case loss.Source == "":
		return what + ". It has no snapshot or checkpoint to be restored from"
	}
	return fmt.Sprintf("%s. After %s, `hutch sandbox restore %s` starts it from its %s of %s", what, moment(loss.RestorableAt), s.Id, loss.Source, moment(loss.SourceAt))
}

func describeCheckpoints(s *hutch.Info) string {
	if s.CheckpointSeconds == 0 {
		return ""
	}
	text := fmt.Sprint("every ", time.Duration(s.CheckpointSeconds)*time.Second)
	if s.CheckpointAt == nil {
		return text + ", none yet"
	}
	return text + ", last at " + moment(s.CheckpointAt)
}
