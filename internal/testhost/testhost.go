//go:build linux

// Package testhost is for tests that change the host's kernel state: it builds what they run,
// and fails them if they leave anything behind.
package testhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// Build builds hutch and hutch-guest into dir, as `./task build` does. They are linked only if they have changed.
func Build(dir string) error {
	const script = `cd "$(dirname "$(go env GOMOD)")" && mkdir -p .tools "$0" && exec 9>.tools/tested.lock && flock 9 &&
		go build -trimpath -o .tools/tested/ ./cmd/hutch ./cmd/hutch-guest && cp -f .tools/tested/* "$0"`
	cmd := exec.CommandContext(context.Background(), "sh", "-c", script, dir)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// Bin is the directory of the running test's hutch and hutch-guest. It is the test binary's own,
// so that a server in the test's process finds the agent too.
func Bin() string {
	self, _ := os.Executable()
	return filepath.Dir(self)
}

// Runtime is the one that the whole-product tests run on.
func Runtime() string { return cmp.Or(os.Getenv("HUTCH_TEST_RUNTIME"), "kernel") }

// LabVariable is set on the KVM lab's emulated host.
const LabVariable = "HUTCH_LAB"

// InLab reports whether the host is the lab's: slow, without a network or a compiler, and thrown away afterwards.
func InLab() bool { return os.Getenv(LabVariable) != "" }

// Slow stretches a time that a sandbox's work must fit in to what the host can do.
func Slow(d time.Duration) time.Duration {
	if InLab() {
		return 20 * d
	}
	return d
}

// Bulk shrinks a count or a size that is only meant to be large to what the host can get through.
func Bulk(n int) int {
	if InLab() {
		return n / 5
	}
	return n
}

// Main runs a package's tests between setup and the function that it returns, and exits. Lasting names the goroutines that are no leaks.
func Main(m *testing.M, setup func() (teardown func() error, err error), lasting ...goleak.Option) {
	if os.Geteuid() != 0 {
		fmt.Println("SKIPPED, NOTHING TESTED: these tests start real sandboxes, which needs root. Run `./task test`.")
		os.Exit(1)
	}
	if err := run(m, setup, lasting); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

// Prepare builds what the tests run. It needs the network only the first time.
func Prepare() error {
	if !InLab() {
		if err := Build(Bin()); err != nil {
			return err
		}
	}
	build := exec.CommandContext(context.Background(), filepath.Join(Bin(), "hutch"), "admin", "build-base")
	build.Stderr = os.Stderr
	return build.Run()
}

func run(m *testing.M, setup func() (func() error, error), lasting []goleak.Option) error {
	// Orphans come to this process, so that a leaked one is known for ours.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := Prepare(); err != nil {
		return err
	}
	err := Apart(func() error {
		teardown, err := setup()
		if err != nil {
			return err
		} else if m.Run() != 0 {
			err = errors.New("tests have failed")
		}
		return errors.Join(err, teardown())
	})
	if err != nil {
		return err
	}
	return goleak.Find(lasting...)
}

// Apart runs tests in a directory and cgroups of their own, and fails if they leave anything behind.
func Apart(tests func() error) (err error) {
	release, err := claim()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	before := Snapshot()
	err = tests()
	if leaks := before.Leaks(); len(leaks) > 0 {
		return errors.Join(err, fmt.Errorf("the tests left behind:\n  %s", strings.Join(leaks, "\n  ")))
	}
	return err
}
