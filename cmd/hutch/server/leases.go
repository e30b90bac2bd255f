package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/limits"
)

// leaseFlags say when a replica gives a node up.
type leaseFlags struct{ controlplane.LeaseConfig }

func (f *leaseFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.LostAfter, "lost-after", controlplane.DefaultLostAfter, "how long no replica may hear from a node before it is lost; the same for all replicas")
	cmd.Flags().DurationVar(&f.OldNodeLease, "old-node-lease", controlplane.DefaultOldNodeLease,
		"how long to wait for a lost node of an older Hutch, which doesn't tell its lease: its --lease, and 5m more")
}

func (f *leaseFlags) apply(config *controlplane.Config) error {
	config.Leases = f.LeaseConfig
	return errors.Join(checkSpan("--lost-after", f.LostAfter, 2*time.Second, time.Hour), checkLease("--old-node-lease", f.OldNodeLease))
}

func checkLease(flag string, lease time.Duration) error {
	return checkSpan(flag, lease, 2*time.Second, limits.MaxLeaseSeconds*time.Second)
}

func checkSpan(flag string, d, least, most time.Duration) error {
	if d < least || d > most {
		return fmt.Errorf("%s is %s, and must be at least %s and at most %s", flag, d, least, most)
	}
	return nil
}
