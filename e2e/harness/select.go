package harness

import (
	"testing"

	"hutch.dev/hutch/internal/testhost"
)

// OnOneRuntime spares the slower runtimes a long test of the control plane.
func OnOneRuntime(t testing.TB) {
	if testhost.Runtime() != "kernel" || testhost.InLab() {
		t.Skip("This does not depend on the runtime. `./task test` runs it on the kernel one.")
	}
}

// Long marks a test that depends on the runtime, and is too slow on gVisor for `./task test`.
func Long(t testing.TB) {
	if testing.Short() {
		t.Skip("NOT TESTED with -short. `./task test:gvisor` runs it.")
	}
}

// Parallel is for a test that looks at nothing host-wide. The lab has no CPU to spare.
func Parallel(t *testing.T) {
	if !testhost.InLab() {
		t.Parallel()
	}
}
