package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	hutch "hutch.dev/hutch/sdk/go"
)

// createFlags say what a new sandbox has, however long it is to live.
type createFlags struct {
	options hutch.Options
	network rulesFlags
	secrets []string
	output  hutch.GitOutput
}

func (f *createFlags) addTo(cmd *cobra.Command) {
	f.options = hutch.Options{Env: Pairs{}, Metadata: Pairs{}, NodeLabels: Pairs{}}
	flags, options := cmd.Flags(), &f.options
	flags.StringVar(&options.Template, "template", "", "the template to start from: NAME, NAME:TAG or NAME@DIGEST (default base)")
	flags.StringVar(&options.Image, "image", "", "an image in a registry to start from instead")
	flags.StringVar(&options.RegistrySecret, "registry-secret", "", "the secret that holds USER:PASSWORD for that registry")
	flags.BoolVar(&options.RunEntrypoint, "run-entrypoint", false, "start the image's ENTRYPOINT and CMD in the background")
	flags.Var(positive{&options.VCPU}, "vcpu", "CPUs (default 1)")
	flags.Var(positive{&options.MemoryMiB}, "memory-mib", "memory (default 1024)")
	flags.Var(positive{&options.DiskMiB}, "disk-mib", "disk space (default 4096)")
	flags.VarP(Pairs(options.Metadata), "metadata", "m", "a label to find the sandbox by")
	flags.StringVar(&options.Snapshot, "snapshot", "", "a snapshot to start from, instead of a template")
	addMemoryFlag(cmd, &options.Memory)
	addInheritFlag(cmd, &options.InheritSecrets)
	flags.StringVar(&options.Workspace, "workspace", "", "fill /workspace from this one, and commit it at the end; a new name makes one")
	flags.StringVar(&options.Revision, "revision", "", "the revision to fill it with (default: its head)")
	flags.StringVar(&f.output.Remote, "output-remote", "", "push the workspace to this git URL at the end")
	addOutputFlags(cmd, &f.output, "output-", "hutch/SANDBOX")
	flags.Var(mounts{&options.Volumes}, "volume", "a volume to mount, by default at /mnt/NAME")
	flags.Int32Var(&options.ForkBudget, "fork-budget", 0, "how many forks it and its descendants may make from inside")
	flags.StringVar(&options.MinTier, "min-tier", "", "the weakest isolation that will do: "+tierNames)
	flags.Var(Pairs(options.NodeLabels), "node-label", "run only on a node with this label")
	f.network.addTo(cmd)
	flags.StringSliceVar(&f.secrets, "secret", nil, "one of the vault's secrets to lend it")
	flags.Var(duration{&options.Wait}, "wait", "wait this long in line for quota, or for room on a node (default: fail at once)")
}

func (f *createFlags) create(ctx context.Context, cmd *cobra.Command, client *hutch.Client) (*hutch.Sandbox, error) {
	options := f.options
	options.Network = f.network.rules(cmd)
	for _, name := range f.secrets {
		options.Secrets = append(options.Secrets, hutch.Loan{Name: name})
	}
	if proto.Size(&f.output) > 0 {
		options.Output = &f.output
	}
	defer time.AfterFunc(2*time.Second, func() {
		if options.Wait > 0 {
			note("still waiting; while there is no quota or node for the sandbox, it stays in line for up to %s", options.Wait)
		}
	}).Stop()
	return client.Create(ctx, options)
}

func createCommand() *cobra.Command {
	var f createFlags
	var autoResume bool
	options := &f.options
	cmd := &cobra.Command{
		Use: "create", Short: "Start a sandbox, and print its id", Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
			if !autoResume {
				options.AutoResume = &autoResume
			}
			sb, err := f.create(cmd.Context(), cmd, client)
			if err != nil {
				return err
			}
			if err = printNew(cmd.Context(), sb); options.Snapshot != "" {
				noteStart(cmd.Context(), sb)
			}
			return err
		}),
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.VarP(variables{options.Env}, "env", "e", "a variable for every command; NAME alone passes yours on")
	flags.Var(duration{&options.Timeout}, "timeout", "how long it runs until --on-timeout (default 1h)")
	flags.StringVar(&options.OnTimeout, "on-timeout", "", "pause or terminate (default pause)")
	flags.Var(idleness{duration{&options.Idle}}, "idle", "pause it once idle for this long, or never (default 10m; never with --on-timeout terminate)")
	flags.Var(duration{&options.Checkpoint}, "checkpoint", "store its files this often, so that it can be restored if its node is lost (default: never)")
	flags.Var(duration{&options.Retention}, "retention", "delete it once paused for this long (default 720h)")
	flags.BoolVar(&autoResume, "auto-resume", true, "wake it from a pause for a visitor whom one of its previews lets in")
	flags.StringVar(&options.IdempotencyKey, "idempotency-key", "", "makes a repeated create print the same sandbox")
	return cmd
}
