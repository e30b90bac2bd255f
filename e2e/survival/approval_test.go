package survival

import (
	"sync"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

const governing = `version: 1
rules:
  - {name: ask, action: process.exec, when: 'command.contains("risky")', tier: approval_required}
  - {name: rate, action: process.exec, when: 'command.contains("often")', tier: autonomous, rate: {max: 5, window: 1h, then: blocked}}
`

func TestApprovalsAndRatesHoldAcrossReplicasAndRestarts(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := newCluster(t)
	ctx, sb := hutch.WithoutWaiting(t.Context()), Must(c.clients[0].Create(t.Context(), hutch.Options{}))
	owners := [2]*hutch.Client{c.client(c.urls[0], c.token), c.client(c.urls[1], c.token)}
	Must(owners[0].ApplyPolicy(ctx, hutch.OrgLevel, governing))
	// race makes a call 16 times at once, at both replicas, and counts the codes.
	race := func(call func(replica int) error) map[string]int {
		codes, mu, group := map[string]int{}, sync.Mutex{}, sync.WaitGroup{}
		for i := range 16 {
			group.Go(func() {
				code := hutch.Code(call(i % 2))
				mu.Lock()
				defer mu.Unlock()
				codes[code]++
			})
		}
		group.Wait()
		return codes
	}
	run := func(script string) func(int) error {
		return func(i int) error { return Err(c.clients[i].Sandbox(sb.ID).Exec(ctx, hutch.Shell(script))) }
	}
	Eventually(t, "the other replica has the policy", func() bool { return run(": risky")(1) != nil })
	Equal(t, "under a rate", race(run(": often")), map[string]int{"": 5, "policy_blocked": 11})
	const risky = "echo risky >>ran"
	id := Refused(t, run(risky)(0), "approval_pending").ApprovalID
	waited := make(chan error, 1)
	go func() { waited <- Err(c.clients[0].AwaitApproval(ctx, id)) }()

	for i, url := range c.urls {
		c.replicas[i].Kill()
		c.replicas[i], _ = c.serve("--min-tier", "kernel", "--listen", url[len("http://"):])
	}
	Equal(t, "the rate after a restart", race(run(": often")), map[string]int{"policy_blocked": 16})
	Equal(t, "decisions", race(func(i int) error { return Err(owners[i].Approve(ctx, id, 0)) }), map[string]int{"": 1, "approval_decided": 15})
	OK(t, <-waited)
	Equal(t, "repeats", race(run(risky)), map[string]int{"": 1, "approval_pending": 15})
	Equal(t, "runs", Sh(t, sb, "cat ran"), "risky")
	OK(t, sb.Terminate(ctx))
}
