package firecracker

import (
	"os"
	"testing"

	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	. "hutch.dev/hutch/nodefleet/boxtest"
	"hutch.dev/hutch/nodefleet/vmkernel"
)

func TestMain(m *testing.M) { Main(m) }

// newRuntime returns one on the real Firecracker, or skips the test.
func newRuntime(t *testing.T) *Runtime {
	if _, err := FindPrograms(t.Context()); err != nil {
		t.Skip("NOT TESTED:", err)
	}
	if CheckKVM() != nil || Tier(os.DirFS("/")) != tier.HardwareKVM {
		t.Skip("NOT TESTED: this host has no hardware KVM. `./task test:kvm` emulates one.")
	}
	return Must(New(t.Context(), Agent(), func() (*vmkernel.Kernel, error) { return vmkernel.Guest.Ensure(t.Context(), os.Stderr) }))
}

func startMachine(t *testing.T, r *Runtime) (*machine, box.Spec) {
	t.Helper()
	spec := NewSpec(t)
	return Start(t, r, spec).(*machine), spec
}
