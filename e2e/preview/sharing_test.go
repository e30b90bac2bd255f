package preview

import (
	"fmt"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestWhoGetsIn(t *testing.T) {
	owner, sb := newOwner(t)
	ctx := t.Context()
	member, viewer, outsider := owner.join("member", "example.org"), owner.join("viewer", "sub.example.org"), signUp(t, "example.org")
	elsewhere := Create(t, owner.Client, hutch.Options{})
	names := []string{"nobody", "a wrong token", "another sandbox's token", "another org's key", "a viewer", "a member", "the org's key", "the sandbox's token", "the link"}
	tokens := []string{"", "hutch_live_" + strings.Repeat("0", 64), Must(elsewhere.Token(ctx, 0)).Token, outsider.key, viewer.token, member.token, owner.key, Must(sb.Token(ctx, 0)).Token, ""}
	verdicts := map[rune]string{'+': admitted, '?': unknown, '-': denied, 'x': expired}
	check := func(o hutch.ExposeOptions, want string) *hutch.Preview {
		t.Helper()
		p := Must(sb.Expose(ctx, firstPort, o))
		if p.Link != nil {
			tokens[len(tokens)-1] = p.Link.Token
		}
		for i, verdict := range want {
			holder(t, tokens[i]).gets(o.Share+" to "+strings.Join(o.Audience, " ")+", for "+names[i], home(p), verdicts[verdict])
		}
		return p
	}
	check(hutch.ExposeOptions{Share: "link"}, "?????++++")
	check(hutch.ExposeOptions{}, "???--+++?")
	check(hutch.ExposeOptions{Share: " Org"}, "???-++++?")
	check(hutch.ExposeOptions{Share: "authenticated"}, "???+++++?")
	check(hutch.ExposeOptions{Share: "public"}, "+++++++++")

	// A domain is exact, and a key has no address.
	check(hutch.ExposeOptions{Share: "public", Audience: []string{"Example.ORG"}}, "???--+--?")
	check(hutch.ExposeOptions{Share: "private", Audience: []string{viewer.email}}, "???-----?")
	p := check(hutch.ExposeOptions{Share: "org", Audience: []string{strings.ToUpper(viewer.email)}}, "???-+---?")
	Equal(t, "whom the app is told of", holder(t, viewer.token).seen(p.Url).Header.Get("X-Forwarded-Email"), viewer.email)
	viewer.confirm(false)
	holder(t, viewer.token).soonGets("an address that isn't verified", p.Url, denied)
	Contains(t, holder(t, viewer.token).get(p.Url).text, "yours is not confirmed")
	Contains(t, records(t, sb, "preview.open", firstPort, "share", "email"), "intent org "+viewer.email, "visitor_denied")

	// A browser is refused at the console, and only a member's address reaches the org.
	closed := Must(sb.Expose(ctx, firstPort+1, hutch.ExposeOptions{Audience: []string{"example.net"}}))
	for _, refused := range []*person{member, outsider} {
		Contains(t, nobody(t).browsing(refused.browser.Jar).follow(closed.Url).text, "not shared with you")
	}
	trail := records(t, sb, "preview.open", firstPort+1, "email")
	Equal(t, "who is named", fmt.Sprint(strings.Contains(trail, member.email), strings.Contains(trail, outsider.email)), "true false")

	p = check(hutch.ExposeOptions{}, "???--+")
	ended := holder(t, member.token).hold(p)
	Must(owner.RemoveMember(ctx, member.email, "", false))
	ended()

	// As a later version might have stored it.
	Refused(t, Err(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "friends"})), "invalid_argument")
	Must(database.Exec(ctx, `UPDATE previews SET share = 'friends' WHERE sandbox_id = $1`, sb.ID))
	holder(t, owner.key).soonGets("an unknown share", p.Url, denied)
}

func TestTheNetworkComesFirst(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	far := expose(t, hutch.ExposeOptions{Share: "link", Networks: []string{" 203.0.113.0/25", "2001:db8::/32"}})
	near := expose(t, hutch.ExposeOptions{Share: "public", Networks: []string{"127.0.0.1"}})
	v := holder(t, dev.Key)
	v.gets("its own user", home(far), denied)
	v.with("X-Forwarded-For", "203.0.113.1").gets("a claim with no proxy trusted", home(far), denied)
	nobody(t).browsing(nil).gets("the link", far.Url, denied)
	nobody(t).gets("from the network", near.Url, admitted)
	for forwardedFor, want := range map[string]string{
		"203.0.113.1": admitted, "::ffff:203.0.113.2": admitted, "2001:db8::1": admitted, "192.0.2.1, 203.0.113.3": admitted,
		"203.0.113.128": denied, "203.0.113.1, 192.0.2.1": denied, "junk": denied,
	} {
		v.via(forwardedFor).gets("from "+forwardedFor, home(far), want)
	}
	Equal(t, "what the app is told", v.via("192.0.2.1, 203.0.113.4").seen(home(far)).Header.Get("X-Forwarded-For"), "203.0.113.4")
	nobody(t).via("203.0.113.5").gets("the network is not enough", home(far), unknown)
	nobody(t).via("").gets("the proxy's own address", near.Url, denied)
	for _, bad := range []string{"", "10.0.0.0/33", "example.com"} {
		Refused(t, Err(shared.Expose(t.Context(), 1, hutch.ExposeOptions{Networks: []string{bad}})), "invalid_argument")
	}
}

func TestAnOrgForbidsWiderShares(t *testing.T) {
	owner, sb := newOwner(t)
	ctx := t.Context()
	p := Must(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "public"}))
	ended := nobody(t).hold(p)
	Refused(t, Err(Client(t, dev.URL, owner.key).SetPreviewSettings(ctx, &hutch.PreviewSettings{})), "permission_denied")
	Must(owner.SetPreviewSettings(ctx, &hutch.PreviewSettings{ForbiddenShares: []string{"public"}}))
	ended()
	nobody(t).gets("what was public", p.Url, unknown)
	holder(t, owner.key).gets("its user", p.Url, admitted)
	Equal(t, "it is marked", Must(sb.Previews(ctx))[0].Forbidden, true)
	Refused(t, Err(sb.Expose(ctx, firstPort+1, hutch.ExposeOptions{Share: "public"})), "share_forbidden")

	Must(sb.Expose(ctx, firstPort+1, hutch.ExposeOptions{Share: "link"}))
	Must(owner.ApplyPolicy(ctx, hutch.OrgLevel, `{version: 1, rules: [{name: no-links, action: preview.share, when: 'share == "link" && port != 3000', tier: blocked}]}`))
	Refused(t, Err(sb.Expose(ctx, firstPort+1, hutch.ExposeOptions{Share: "link"})), "policy_blocked")
	Must(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "link"}))
	Refused(t, Err(sb.CreateLink(ctx, 0, firstPort, firstPort+1)), "policy_blocked")
}

func TestLabels(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	ctx, v := t.Context(), holder(t, dev.Key)
	p := expose(t, hutch.ExposeOptions{Label: " My-App "})
	Equal(t, "the label", p.Label, "my-app")
	v.gets("by it", p.Url, admitted)
	Equal(t, "after a change of share", Must(shared.Expose(ctx, int(p.Port), hutch.ExposeOptions{Share: "org"})).Url, p.Url)
	for _, label := range []string{"www", "API", "console", "a.b", "-a", "xn--a", "80-" + shared.ID, strings.Repeat("a", 64)} {
		Refused(t, Err(shared.Expose(ctx, 1, hutch.ExposeOptions{Label: label})), "invalid_argument")
	}
	Refused(t, Err(shared.Expose(ctx, 1, hutch.ExposeOptions{Label: "my-app"})), "name_taken")

	// Visitors keep cookies and storage for the name, so no other org gets it.
	OK(t, shared.Unexpose(ctx, int(p.Port)))
	v.gets("once it is gone", p.Url, absent)
	stranger := Create(t, signUp(t, "example.com").Client, hutch.Options{})
	Refused(t, Err(stranger.Expose(ctx, 1, hutch.ExposeOptions{Label: "my-app"})), "name_taken")
	v.gets("the same org has it again", expose(t, hutch.ExposeOptions{Label: "my-app"}).Url, admitted)
	for _, label := range []string{"nothing", "a.my-app", "www"} {
		v.gets(label, strings.Replace(p.Url, "my-app", label, 1), absent)
	}
}
