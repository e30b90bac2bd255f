package preview

import (
	"sync"
	"sync/atomic"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAGrantWorksOnceAndInOneBrowser(t *testing.T) {
	owner, sb := newOwner(t)
	p, other := Must(sb.Expose(t.Context(), firstPort, hutch.ExposeOptions{})), Must(sb.Expose(t.Context(), firstPort+1, hutch.ExposeOptions{}))
	v := nobody(t).browsing(owner.browser.Jar)
	newGrant := func() string {
		entry := v.get(p.Url + "deep?a=%2F").Header.Get("Location")
		Contains(t, entry, dev.URL+"/previews/enter?")
		return v.get(entry).Header.Get("Location")
	}
	const spent = "400 link_invalid"
	grant, stranger := newGrant(), nobody(t).browsing(nil)
	Contains(t, grant, p.Url+".hutch/grant?")
	stranger.get(p.Url)
	Equal(t, "who may look at that page", stranger.gets("in another browser", grant, spent).Header.Get("Cross-Origin-Opener-Policy"), "same-origin")
	v.gets("once another browser has shown it", grant, spent)
	v.get(other.Url)
	v.gets("at another preview", other.Url+newGrant()[len(p.Url):], spent)

	grant = newGrant()
	var redeemed atomic.Int32
	var racing sync.WaitGroup
	for _, racer := range []visitor{v, v, v.via("192.0.2.30"), v.via("192.0.2.31")} {
		racing.Go(func() {
			if a := racer.get(grant); a.verdict() != spent {
				redeemed.Add(1)
				Equal(t, "the way back", a.Header.Get("Location"), p.Url+"deep?a=%2F")
			}
		})
	}
	racing.Wait()
	Equal(t, "times that it worked, on two replicas", redeemed.Load(), 1)
	seen := v.via("192.0.2.30").seen(p.Url)
	Equal(t, "what the app is told", seen.Header.Get("X-Forwarded-Email")+seen.Header.Get("Cookie"), owner.email)

	// The cookie is that preview's alone, and ends with the session.
	var cookies string
	for _, cookie := range v.jar.Cookies(v.get(p.Url).Request.URL) {
		cookies += cookie.String() + "; "
	}
	thief := nobody(t).with("Cookie", cookies)
	thief.gets("at another preview", other.Url, unknown)
	framed := thief.with("Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe")
	framed.with("Sec-Fetch-Site", "same-origin").gets("in its own page's frame", p.Url, admitted)
	framed.with("Sec-Fetch-Site", "cross-site").gets("in a frame that came by another site", p.Url, unknown)

	Must(sb.Expose(t.Context(), firstPort, hutch.ExposeOptions{Share: "public"}))
	for from, want := range map[string]string{origin(p): owner.email, origin(other): ""} {
		Equal(t, "who calls a public preview from "+from, thief.with("Origin", from).seen(p.Url).Header.Get("X-Forwarded-Email"), want)
	}
	Must(sb.Expose(t.Context(), firstPort, hutch.ExposeOptions{}))
	ended := thief.hold(p)
	Page(owner.browser.PostForm(dev.URL+"/signout", nil))
	ended()
	thief.gets("after signing out", p.Url, unknown)
}
