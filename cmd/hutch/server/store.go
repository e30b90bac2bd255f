package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/image"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/limits"
)

const (
	defaultStore = "/var/lib/hutch/store"
	// devStore is in the data directory.
	devStore = "store"
)

// storeFlags say where templates are kept, and where images come from.
type storeFlags struct {
	store   string
	mirrors []string
}

func (f *storeFlags) addTo(cmd *cobra.Command, fallback string) {
	cmd.Flags().StringVar(&f.store, "store", "", "where templates are kept: a directory, or s3://BUCKET[/PREFIX] (default: "+fallback+")")
}

func (f *storeFlags) addMirrors(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.mirrors, "registry-mirror", nil, "a registry to ask before another, as REGISTRY=HOST[:PORT][/PREFIX]")
}

// apply completes a config that has its Outbound.
func (f *storeFlags) apply(ctx context.Context, config *controlplane.Config, fallback string) (err error) {
	for _, text := range f.mirrors {
		mirror, bad := image.ParseMirror(text)
		config.Mirrors, err = append(config.Mirrors, mirror), errors.Join(err, of("registry-mirror", bad))
	}
	backend, bad := store.ParseBackend(ctx, cmp.Or(f.store, fallback), config.Outbound)
	config.Store = backend
	return errors.Join(err, of("store", bad))
}

func collectCommand() *cobra.Command {
	var grace, cached time.Duration
	cmd := planeCommand("collect", "Remove the store's garbage now, as replicas do every ten minutes", func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
		if grace < 0 || cached < 0 {
			return errors.New("--grace and --keep-cached are not below zero")
		}
		freed, err := plane.Collect(ctx, grace, cached)
		if err == nil {
			err = cli.PrintResult(map[string]any{"freedBytes": freed}, fmt.Sprintf("Freed %.1f MiB.", float64(freed)/limits.MiB))
		}
		return err
	})
	cmd.Flags().DurationVar(&grace, "grace", store.Grace, "spare what was used this lately; with less, pulls and builds under way may fail")
	cmd.Flags().DurationVar(&cached, "keep-cached", store.MemoTime, "keep pulled images and steps of builds that were used this lately")
	return cmd
}

func shredCommand() *cobra.Command {
	var sure bool
	cmd := planeCommand("shred ORG", "Delete an org's store key, and so all its templates and images, for good", func(ctx context.Context, plane *controlplane.Plane, args []string) error {
		if !sure {
			return errors.New("this can't be undone: add --yes to go ahead")
		}
		return plane.Shred(ctx, args[0])
	})
	cmd.Flags().BoolVar(&sure, "yes", false, "go ahead")
	return cmd
}
