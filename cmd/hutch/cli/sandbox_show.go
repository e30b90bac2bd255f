package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	hutch "hutch.dev/hutch/sdk/go"
)

func showSandboxCommand() *cobra.Command {
	cmd := showing("show ID", "Describe a sandbox, without waking it", func(client *hutch.Client, ctx context.Context, id string) (*hutch.Info, error) {
		return client.Sandbox(id).Info(ctx)
	}, sandboxFields)
	cmd.Aliases = []string{"info", "inspect"}
	return cmd
}

func sandboxFields(s *hutch.Info) []field {
	state, ends := standing(s)
	var secrets, volumes []string
	for _, secret := range s.Secrets {
		secrets = append(secrets, secret.Name)
	}
	for _, v := range s.Volumes {
		volumes = append(volumes, v.Volume+":"+v.Path+map[bool]string{true: ":ro"}[v.ReadOnly])
	}
	idle := "never"
	if s.IdleSeconds > 0 {
		idle = fmt.Sprint("after ", time.Duration(s.IdleSeconds)*time.Second)
	}
	moved := ""
	if m := s.LastMove; m != nil {
		moved = fmt.Sprintf("%s, with its %s (%d in all)", moment(m.MovedAt), m.Kept, m.Count)
	}
	return []field{
		{"Id", s.Id}, {"State", state}, {"Project", s.Project}, {"Template", s.Template}, {"Image", s.Image}, {"Digest", s.TemplateDigest},
		{"Size", fmt.Sprintf("%d vCPU, %d MiB of memory, %d MiB of disk", s.Vcpu, s.MemoryMib, s.DiskMib)},
		{"Runtime", s.Runtime}, {"Tier", s.Tier}, {"Capabilities", strings.Join(s.Capabilities, ",")},
		{"Created", moment(s.CreatedAt)}, {"Ends", ends}, {"On timeout", s.OnTimeout}, {"Paused when idle", idle}, {"Restarts", s.Restarts},
		{"Network", strings.TrimSpace(s.Network.GetMode() + " " + strings.Join(s.Network.GetAllow(), " "))}, {"Secrets", strings.Join(secrets, ",")},
		{"Workspace", s.Workspace.GetName()}, {"Volumes", strings.Join(volumes, " ")}, {"Not saved", s.SaveError},
		{"Lost", describeLoss(s)}, {"Checkpoints", describeCheckpoints(s)}, {"Checkpoint failed", s.CheckpointError},
		{"Last moved", moved}, {"Fork of", s.ParentId}, {"From snapshot", s.SnapshotId}, {"Metadata", formatPairs(s.Metadata)},
	}
}

func timeoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "timeout ID TIME", Short: "Set when a sandbox's timeout passes, counted from now", Args: cobra.ExactArgs(2), Example: "  hutch sandbox timeout ID 2h",
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, args []string) error {
			var timeout time.Duration
			if err := (duration{&timeout}).Set(args[1]); err != nil {
				return fmt.Errorf("%.40q: %w", args[1], err)
			}
			info, err := client.Sandbox(args[0]).SetTimeout(cmd.Context(), timeout)
			if info.GetExpiresAt() != nil {
				note("%s will %s at %s", info.Id, info.OnTimeout, moment(info.ExpiresAt))
			}
			return printForPrograms(info, err)
		}),
	}
}
