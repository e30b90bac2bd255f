package quotas

import (
	"context"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAFullFleetGoesToTheOrgThatHasLeast(t *testing.T) {
	Slow(t)
	OnOneRuntime(t)
	Parallel(t)
	in := install(2, "--pool-size", "0")
	t.Cleanup(func() { OK(t, in.stop()) })
	hog, late := in.newOrg(t, "unlimited"), in.newOrg(t, "ten")
	hog.sql("UPDATE nodes SET cap = 5")
	asleep := hog.create(tiny())
	Must(asleep.Pause(hog.ctx, hutch.PauseOptions{Memory: new(false)}))
	var held []*hutch.Sandbox
	for range 5 {
		held = append(held, hog.create(tiny()))
	}
	Contains(t, Refused(t, hog.try(tiny()), "no_capacity").Text(), "cap")

	// The first org has all places, and is first in line, with a resume too.
	h1, h2 := hog.join(hog.at(0), patient), hog.join(hog.at(1), patient)
	Eventually(t, "the node is spoken for", func() bool {
		return Refused(t, hog.try(tiny()), "no_capacity").Cause == "Those that fit are full, and creates that wait get their next places."
	})
	resume := hog.enter(func(ctx context.Context) (*hutch.Sandbox, error) {
		return asleep, Err(asleep.Resume(ctx, hutch.ResumeOptions{}))
	})
	l1, l2, l3 := late.join(late.at(1), patient), late.join(late.at(0), patient), late.join(late.at(1), patient)
	Eventually(t, "all wait for a node", func() bool { return hog.count("tickets_in_line WHERE granted AND $1 <> ''") == 6 })
	// The other org catches up. At two each, the place goes to the one that has gone without for longer.
	for i, next := range []*waiter{l1, l2, resume, l3} {
		OK(t, held[i].Terminate(hog.ctx))
		Refused(t, Err(held[4].Fork(hog.ctx, 1, hutch.ForkOptions{})), "no_capacity")
		next.served(t)
	}
	Equal(t, "the first org's creates are still waiting", h1.returned() || h2.returned(), false)
	OK(t, l1.sb.Terminate(late.ctx))
	h1.served(t)
	h2.hangUp()
}
