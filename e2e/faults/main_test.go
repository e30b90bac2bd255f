// Package faults runs a cluster in network namespaces, breaks it under a workload, and upgrades it. docs/faults.md says how to use it.
package faults

import (
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/osthread"
	"hutch.dev/hutch/internal/testhost"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults to inject (default: one of each kind)")
	seed       = flag.Uint64("seed", 1, "what chooses the faults, and each worker's steps")
	lease      = flag.Duration("lease", 4*time.Second, "the nodes' lease; they are lost after three quarters of it")
	only       = flag.String("kinds", "", "a pattern for the kinds of fault to inject (default: all)")
)

// patience is only to end a run that has hung.
const patience = 4 * time.Minute

var outside *world.World

func TestMain(m *testing.M) {
	world.Enter(func() error {
		if err := errors.Join(testhost.Prepare(), buildNextAgent(), buildPrevious()); err != nil {
			return err
		}
		// The tests are started from this thread, so their filesystems are not in the host's tree, and end with them.
		runtime.LockOSThread()
		return osthread.PrivateMounts()
	})
	testhost.Main(m, func() (_ func() error, err error) {
		outside, err = world.Start()
		return outside.Close, err
	})
}

// shell returns a script's output.
func shell(script string, args ...string) (string, error) {
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return string(out), err
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
