package node

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"hutch.dev/hutch/nodefleet/box"
)

func TestANodeDeclaresNoMoreThanItHas(t *testing.T) {
	for _, c := range []struct{ has, wants, ksm, want string }{
		{"kernel", "", "0 0", "kernel <nil>"},
		{"kernel", "gvisor", "0 0", "can't declare gvisor"},
		{"gvisor", "pvm", "0 0", "can't declare pvm"},
		{"gvisor", "kernel", "0 0", "kernel <nil>"},
		{"gvisor", "best", "0 0", `no tier "best"`},
		{"pvm", "", "0 0", "pvm <nil>"},
		{"pvm", "hardware-kvm", "0 0", "KVM is PVM"},
		{"hardware-kvm", "", "0 0", "hardware-kvm <nil>"},
		{"hardware-kvm", "", "2 0", "hardware-kvm <nil>"},
		{"hardware-kvm", "", "1 0", "KSM is on"},
		{"hardware-kvm", "", "0 17", "KSM is on"}, // Stopped, with pages still merged.
		{"hardware-kvm", "pvm", "1 0", "KSM is on"},
		{"gvisor", "", "1 0", "gvisor <nil>"},
		{"", "", "0 0", "no tier"},
	} {
		run, shared, _ := strings.Cut(c.ksm, " ")
		host := fstest.MapFS{"sys/kernel/mm/ksm/run": {Data: []byte(run + "\n")}, "sys/kernel/mm/ksm/pages_shared": {Data: []byte(shared + "\n")}}
		declared, err := declare(box.Info{Tier: c.has}, c.wants, host)
		if got := fmt.Sprint(declared, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	if KSMOn(fstest.MapFS{}) {
		t.Error("a kernel without KSM has it on")
	}
}
