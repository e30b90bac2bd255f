package controlplane

import (
	"slices"
	"strings"

	"hutch.dev/hutch/internal/plan"
)

// The rates that no plan sets. Each credential has its own, so that an org's agents can't use up its people's.
const otherPerMinute, stopsPerMinute = "other_per_minute", "stops_per_minute"

// These are names of actions, or their categories. docs/rates.md lists them.
var (
	creating  = []string{"sandbox.create", "sandbox.fork", "template.build"}
	inSandbox = []string{"process", "files", "terminal", "code", "ssh", "port", "volume.read", "volume.write"}
	managing  = []string{"key", "token", "placement"}
	// stopping is how people end what goes wrong, or pay to go on.
	stopping = []string{
		"sandbox.terminate", "template.cancel_build", "key.revoke", "token.revoke", "member.remove", "account.sign_out",
		"secret.withdraw", "preview.unshare", "preview.revoke_link", "suspension", "billing",
	}
	// For an agent these are work like any other.
	stoppingByPeople = []string{"sandbox.pause", "process.signal", "network.update", "secret.delete", "secret.disconnect"}
)

func (a action) among(list []string) bool {
	category, _, _ := strings.Cut(a.name, ".")
	return slices.Contains(list, a.name) || slices.Contains(list, category)
}

// rateOf names the rate that an action counts against, if any.
func rateOf(who Actor, a action) string {
	switch {
	// Signing in and visiting a preview have limits of their own, and a build's steps were counted with the build.
	case who.digest == "" || who.tidying || a.name == "preview.open" || a.needs == Operate && who.Can(Operate):
		return ""
	// What they may not do uses up nothing of those who may.
	case who.may(a) != nil:
		return otherPerMinute
	case a.stops || a.among(stopping) || !who.isAgent() && a.among(stoppingByPeople):
		return stopsPerMinute
	case !who.isAgent() && a.name == "sandbox.list":
		return otherPerMinute
	// A page's reads are among these, so that people can see what their agents have used the rates up on.
	case !governed(who.kind, a.name) && !a.among(inSandbox) || a.among(managing):
		return otherPerMinute
	case a.among(creating):
		return plan.CreatesPerMinute
	case a.among(inSandbox):
		return plan.CallsPerMinute
	}
	return plan.LifecyclePerMinute
}

// weight is how many calls an action counts as.
func (a action) weight() int64 {
	if count, ok := a.inputs["count"].(int32); ok && a.name == "sandbox.fork" && a.invalid == nil {
		return int64(count)
	}
	return 1
}
