package preview

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestALinkIsBoundToItsSandboxAndPorts(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	ctx, byLink := t.Context(), hutch.ExposeOptions{Share: "link"}
	a, b, c := expose(t, byLink), expose(t, byLink), expose(t, byLink)
	link := Must(shared.CreateLink(ctx, time.Hour, int(a.Port), int(b.Port)))
	v := holder(t, link.Token)
	v.gets("its first port", home(a), admitted)
	v.gets("its second", home(b), admitted)
	v.gets("another", home(c), expired)
	v.gets("another sandbox's", home(Must(Create(t, dev.Client, hutch.Options{}).Expose(ctx, int(a.Port), byLink))), expired)
	Refused(t, Err(Client(t, dev.URL, link.Token).WhoAmI(ctx)), "unauthenticated")

	parts, others := strings.Split(link.Token, "."), strings.Split(c.Link.Token, ".")
	unsigned := "hutch_link_1" + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
	for _, forged := range [][]string{{parts[0], others[1], parts[2]}, {unsigned, others[1], ""}} {
		holder(t, strings.Join(forged, ".")).gets("a forgery", home(c), expired)
	}
	holder(t, c.Link.Token).gets("the real one", home(c), admitted)

	// It doesn't come back with the share.
	Must(shared.Expose(ctx, int(b.Port), hutch.ExposeOptions{}))
	Refused(t, Err(shared.CreateLink(ctx, 0, int(b.Port))), "preview_not_found")
	Must(shared.Expose(ctx, int(b.Port), byLink))
	v.gets("a port that has been private", home(b), expired)
	v.gets("the other still", home(a), admitted)

	// Nor does it outlive a restriction that it was given under.
	Must(shared.Expose(ctx, int(a.Port), hutch.ExposeOptions{Share: "link", Networks: []string{"127.0.0.1"}}))
	v.gets("once its port is narrowed", home(a), admitted)
	Must(shared.Expose(ctx, int(a.Port), byLink))
	v.gets("once that is lifted", home(a), expired)
}

func TestABrowserTradesALinkForACookie(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	p, v := expose(t, hutch.ExposeOptions{Share: "link"}), nobody(t).browsing(nil)
	first := v.get(home(p) + "a/b?x=1&hutch_token=" + p.Link.Token)
	cookie := first.Cookies()[0]
	Equal(t, "the trade", fmt.Sprint(first.Header["Location"], cookie.HttpOnly, cookie.Domain == ""), fmt.Sprintf("[%sa/b?x=1] true true", home(p)))
	v.gets("with the cookie", home(p), admitted)
	for _, path := range []string{"//elsewhere.test/", `/\elsewhere.test`, "http://elsewhere.test/", "@elsewhere.test", "/\t/elsewhere.test"} {
		got := v.get(home(p) + ".hutch/link?" + url.Values{"hutch_token": {p.Link.Token}, "path": {path}}.Encode())
		Equal(t, "the way back from "+path, got.Header.Get("Location"), home(p))
	}
	OK(t, shared.RevokeLink(t.Context(), p.Link.Id))
	Contains(t, v.gets("after the link's end", home(p), expired).text, "<html", "This link has expired")
}

func TestEveryEndOfALinkClosesItsConnections(t *testing.T) {
	owner, sb := newOwner(t)
	ctx := t.Context()
	p := Must(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "link"}))
	bystander, _ := holder(t, owner.key).socket(p)
	ends := func(what string, link *hutch.PreviewLink, end func()) {
		t.Helper()
		v := holder(t, link.Token)
		ended := v.hold(p)
		end()
		ended()
		v.gets(what, home(p), expired)
		echoes(t, bystander, "others go on")
	}
	// The second replica hears of it only from the database.
	far, _ := holder(t, p.Link.Token).via("192.0.2.20").socket(p)
	ends("revoked", p.Link, func() { OK(t, sb.RevokeLink(ctx, p.Link.Id)) })
	_, _, err := far.Read(ctx)
	Equal(t, "on another replica, it has ended", err != nil, true)
	Refused(t, sb.RevokeLink(ctx, p.Link.Id), "preview_link_not_found")

	link := Must(sb.CreateLink(ctx, time.Hour, firstPort))
	ends("expired", link, func() { Must(database.Exec(ctx, `UPDATE preview_links SET expires_at = now() WHERE id = $1`, link.Id)) })
	holder(t, Must(sb.CreateLink(ctx, time.Second, firstPort)).Token).soonGets("a link of a second", home(p), expired)

	maker, key, err := owner.CreateCredential(ctx, hutch.Key, hutch.CredentialOptions{Name: "maker"})
	OK(t, err)
	ends("its maker is revoked", Must(Client(t, dev.URL, key).Sandbox(sb.ID).CreateLink(ctx, 0, firstPort)), func() { OK(t, owner.RevokeCredential(ctx, hutch.Key, maker.Id)) })

	old := Must(sb.CreateLink(ctx, 0, firstPort))
	Must(owner.RotatePreviewKey(ctx, time.Hour))
	newer := Must(sb.CreateLink(ctx, 0, firstPort))
	ends("two keys ago", old, func() { Must(owner.RotatePreviewKey(ctx, time.Hour)) })
	Equal(t, "links that are listed", len(Must(sb.Links(ctx))), 1)
	ends("a rotation without overlap", newer, func() { Must(owner.RotatePreviewKey(ctx, 0)) })
}
