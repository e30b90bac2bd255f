package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAWorkloadForksItselfWithinItsBudget(t *testing.T) {
	Parallel(t)
	type answer struct {
		ID, Code   string
		ParentID   string `json:"parent_id"`
		ForkBudget int    `json:"fork_budget"`
		Child      bool
		Index      int
		Children   []string
	}
	parse := func(text string) (a answer) {
		t.Helper()
		OK(t, json.Unmarshal([]byte(text), &a))
		return a
	}
	const curl = "curl -s --unix-socket /dev/hutch.sock "
	value := unique("value-")
	sb := create(t, hutch.Options{ForkBudget: 3, Network: &hutch.Rules{Mode: "none"}, Secrets: []hutch.Loan{hutch.Inline("KEY", value, hutch.Hosts("one.test"))}})
	self := Sh(t, sb, curl+"http://hutch/self")
	Equal(t, "self", parse(self), answer{ID: sb.ID, ForkBudget: 3})
	Equal(t, "a secret in it", strings.Contains(self, "KEY") || strings.Contains(self, value), false)

	forked := parse(Sh(t, sb, curl+"-X POST http://hutch/fork?count=2 >said; cat said"))
	Equal(t, "in the parent", fmt.Sprint(forked.ID, forked.Child, len(forked.Children)), fmt.Sprint(sb.ID, false, 2))
	for _, id := range forked.Children {
		defer dev.Client.Sandbox(id).Terminate(context.Background()) //nolint:errcheck // The leak check would tell.
	}
	child := dev.Client.Sandbox(forked.Children[1])
	if copied == "memory" {
		Equal(t, "in the child", parse(Sh(t, child, "until [ -s said ]; do sleep .05; done; cat said")), answer{ID: child.ID, Child: true, Index: 1, Children: []string{}})
	}
	Equal(t, "the child", parse(Sh(t, child, curl+"http://hutch/self")), answer{ID: child.ID, ParentID: sb.ID, ForkBudget: 1})
	Equal(t, "past the family's budget", parse(Sh(t, child, curl+"-X POST http://hutch/fork?count=2")).Code, "limit_exceeded")
	OK(t, dev.Client.Sandbox(parse(Sh(t, child, curl+"-X POST http://hutch/fork")).Children[0]).Terminate(t.Context()))
	Equal(t, "spent", parse(Sh(t, sb, curl+"-X POST http://hutch/fork")).Code, "limit_exceeded")
	Equal(t, "other routes", parse(Sh(t, sb, curl+"http://hutch/secrets")).Code, "route_not_found")

	// A child doesn't take up the other request that was under way.
	twice := create(t, hutch.Options{ForkBudget: 9, Metadata: map[string]string{"family": value}})
	Sh(t, twice, "for i in 1 2; do "+curl+"-X POST http://hutch/fork >said$i & done; wait")
	family := func() []*hutch.Info {
		return collect(t, dev.Client.List(t.Context(), hutch.Filter{Metadata: map[string]string{"family": value}}))
	}
	for _, member := range family() {
		if copied == "memory" {
			Sh(t, dev.Client.Sandbox(member.Id), "while pgrep -x curl; do sleep .05; done")
		}
	}
	Equal(t, "sandboxes", len(family()), 3)
	for _, member := range family() {
		OK(t, dev.Client.Sandbox(member.Id).Terminate(t.Context()))
	}
}
