package preview

import (
	"strings"
	"sync"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestOnlyAnAdmittedVisitorWakesASandbox(t *testing.T) {
	Parallel(t)
	ctx, sb := t.Context(), serving(t, dev.Client, hutch.Options{})
	p := Must(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "link"}))
	v := holder(t, p.Link.Token)
	ended := v.hold(p)
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	ended()
	nobody(t).gets("without the link", home(p), unknown)
	nobody(t).with("Access-Control-Request-Method", "PUT", "Access-Control-Request-Headers", hutch.PreviewTokenHeader).open("OPTIONS", home(p), nil)
	Equal(t, "after those", Must(sb.Info(ctx)).State, "paused")

	var together sync.WaitGroup
	for range 5 {
		together.Go(func() { Contains(t, Page(v.open("POST", home(p), strings.NewReader("sent")), nil), `"Body":"sent"`) })
	}
	together.Wait()
	Equal(t, "after the link", Must(sb.Info(ctx)).State, "running")
	Contains(t, records(t, sb, "sandbox.resume", 0, "woken_by"), "preview.open")

	// A fork has the server's files, and none of its previews.
	fork := Must(sb.Fork(ctx, 1, hutch.ForkOptions{}))[0]
	Equal(t, "a fork's previews", len(Must(fork.Previews(ctx))), 0)
	OK(t, fork.Terminate(ctx))

	ended = v.hold(p)
	OK(t, sb.Terminate(ctx))
	ended()
	v.soonGets("after its end", home(p), absent)
}

func TestAClosedPortAndAPausedSandboxEachSaySo(t *testing.T) {
	Parallel(t)
	ctx, sb := t.Context(), Create(t, dev.Client, hutch.Options{AutoResume: new(false)})
	p, v := Must(sb.Expose(ctx, 5000, hutch.ExposeOptions{Share: "public"})), nobody(t).browsing(nil)
	Contains(t, v.gets("a closed port", p.Url, "502 port_closed").text, "<html", "Nothing listens on port 5000")
	Contains(t, nobody(t).get(p.Url).text, `"message":`, "port_closed")
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	Contains(t, v.gets("without auto-resume", p.Url, "503 sandbox_paused").text, "<html", "sandbox is paused")
	Equal(t, "its state", Must(sb.Info(ctx)).State, "paused")
	Must(sb.Resume(ctx, hutch.ResumeOptions{}))
	v.soonGets("once it is resumed", p.Url, "502 port_closed")
}

func TestVisitorsShareAWakeThatFails(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	ctx, owner := t.Context(), signUp(t, "example.com")
	sb := Create(t, owner.Client, hutch.Options{})
	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	p := Must(sb.Expose(ctx, 5000, hutch.ExposeOptions{Share: "public"}))
	Must(owner.ApplyPolicy(ctx, hutch.OrgLevel, `{version: 1, rules: [{name: our-secret-rule, action: sandbox.resume, tier: blocked}]}`))
	const visits = 20
	for range visits {
		Equal(t, "the rule is named", strings.Contains(nobody(t).gets("a visit", p.Url, "503 policy_blocked").text, "our-secret-rule"), false)
	}
	attempts := strings.Count(records(t, sb, "sandbox.resume", 0, "woken_by"), "preview.open")
	Equal(t, "attempts are recorded, and few", attempts > 0 && attempts < visits/2, true)
}
