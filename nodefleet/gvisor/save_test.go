package gvisor

import (
	"strings"
	"testing"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/testhost"
	. "hutch.dev/hutch/nodefleet/boxtest"
)

func TestAForkThatCannotConfirmItsNamesIsDestroyed(t *testing.T) {
	r, spec := newRuntime(t), NewSpec(t)
	parent := Start(t, r, spec)
	Expect(t, parent, "echo kept >/dev/shm/note", "")
	child := Save(t, parent, spec)
	Expect(t, Start(t, r, child()), "cat /dev/shm/note; hostname | grep -c "+spec.ID[:10], "kept\n0")

	r.tamper = func(r *guestproto.Renewal) { r.Fresh = false }
	before, refused := testhost.Snapshot(), child()
	if _, err := r.Start(t.Context(), refused); err == nil || !strings.Contains(err.Error(), "machine id") {
		t.Errorf("got %v, want an error about the machine id", err)
	}
	if leaks := before.Leaks(); len(leaks) > 0 {
		t.Error(leaks)
	}
}
