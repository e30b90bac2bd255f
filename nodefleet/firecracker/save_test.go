package firecracker

import (
	"os"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/guestproto"
	. "hutch.dev/hutch/nodefleet/boxtest"
)

func TestForksShareMemoryAndConfirmTheirRenewal(t *testing.T) {
	r := newRuntime(t)
	parent, spec := startMachine(t, r)
	Expect(t, parent, "echo kept >/dev/shm/note", "")
	child := Save(t, parent, spec)
	a, b := Start(t, r, child()).(*machine), Start(t, r, child()).(*machine)
	if !os.SameFile(mapped(a), mapped(b)) {
		t.Error("two forks map two images")
	}
	for _, m := range []*machine{a, b} {
		Must(Call(m, &guestproto.Request{Op: guestproto.OpUnpark}))
		Expect(t, m, "echo own >>/dev/shm/note; cat /dev/shm/note", "kept\nown")
	}
	r.tamper = func(r *guestproto.Renewal) { r.Entropy = nil }
	if _, err := r.Start(t.Context(), child()); err == nil || !strings.Contains(err.Error(), "entropy") {
		t.Errorf("got %v, want an error about the entropy", err)
	}
}

// As when a node is killed between the two calls of a snapshot, or had not begun one.
func TestAMachineContinuesFromAnyPoint(t *testing.T) {
	m, _ := startMachine(t, newRuntime(t))
	Must(0, m.Continue(t.Context()))
	Expect(t, m, "echo running", "running")
	Must(0, m.api().setState(t.Context(), "Paused"))
	Must(0, m.Continue(t.Context()))
	Expect(t, m, "echo paused", "paused")
}
