package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
)

// ErrKSM means that the host merges equal pages of memory.
var ErrKSM = errors.New("KSM is on, through which a sandbox can learn what another has in memory")

// KSMFix turns KSM off, and parts what it has merged.
const KSMFix = "run `echo 2 >/sys/kernel/mm/ksm/run`, and disable ksm.service and ksmtuned.service"

// KSMOn reports whether the host whose files are given merges pages, or still has merged ones.
func KSMOn(host fs.FS) bool {
	read := func(name string) string {
		value, _ := fs.ReadFile(host, "sys/kernel/mm/ksm/"+name)
		return cmp.Or(string(bytes.TrimSpace(value)), "0")
	}
	return read("run") == "1" || read("pages_shared") != "0"
}

// declare returns the tier of a node that wants the given one, or why it can't have it.
func declare(runtime box.Info, want string, host fs.FS) (string, error) {
	want = cmp.Or(want, runtime.Tier)
	if err := tier.Check(want); err != nil {
		return "", err
	}
	switch {
	case runtime.Tier == tier.PVM && want == tier.HardwareKVM:
		return "", errors.New("this host's KVM is PVM, not the CPU's own virtualization, so its node can't declare hardware-kvm: declare --tier pvm")
	case !tier.Meets(runtime.Tier, want):
		return "", fmt.Errorf("the %s runtime gives the tier %s, so this node can't declare %s: choose another --runtime", runtime.Name, runtime.Tier, want)
	// Whatever it declares now, it may still have sandboxes of that tier.
	case runtime.Tier == tier.HardwareKVM && KSMOn(host):
		return "", fmt.Errorf("a hardware-kvm node can't start: %w: %s", ErrKSM, KSMFix)
	}
	return want, nil
}
