package preview

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// identityProxy knows whoever has its cookie, which its callback gives to anyone.
func identityProxy(w http.ResponseWriter, r *http.Request) {
	cookie, err := r.Cookie("_idp")
	switch {
	case strings.Contains(fmt.Sprint(r.Header), "hutch_") || strings.Contains(fmt.Sprint(r.Header), "forged"):
		w.WriteHeader(http.StatusTeapot)
	case r.URL.Path == "/.hutch/auth/callback":
		w.Header().Set("Set-Cookie", "_idp="+r.FormValue("as")+"; Path=/; Domain=preview.localhost")
		http.Redirect(w, r, r.FormValue("back"), http.StatusFound)
	case err != nil:
		back := r.Header.Get("X-Forwarded-Proto") + "://" + r.Header.Get("X-Forwarded-Host")
		http.Redirect(w, r, back+"/.hutch/auth/callback?as=ada@example.org&back="+url.QueryEscape(r.Header.Get("X-Forwarded-Uri")), http.StatusFound)
	case cookie.Value == "fired":
		http.Error(w, "not any more", http.StatusForbidden)
	default:
		w.Header().Set("X-Auth-Request-Email", cookie.Value)
		w.Header().Set("X-Team", "red")
		w.Header().Set("X-Private", "kept back")
	}
}

func TestAnOrgsOwnIdentityProxy(t *testing.T) {
	owner, sb := newOwner(t)
	ctx, proxy := t.Context(), httptest.NewServer(http.HandlerFunc(identityProxy))
	defer proxy.Close()
	auth := &hutch.ForwardAuth{Url: proxy.URL + "/check", Headers: []string{"x-team", "X-Role"}, Cookies: []string{"_idp"}}
	Must(owner.SetPreviewSettings(ctx, &hutch.PreviewSettings{ForwardAuth: auth}))
	p := Must(sb.Expose(ctx, firstPort, hutch.ExposeOptions{Share: "org", Audience: []string{"example.org"}}))
	as := func(name string) visitor {
		return nobody(t).with("Cookie", "_idp="+name+"; mine=1; hutch_preview_nonce=1")
	}

	const failed = "502 forward_auth_failed"
	as("ada@example.org").gets("a proxy at a private address", p.Url, failed)
	Must(database.Exec(ctx, `INSERT INTO private_grants VALUES ($1, '', '127.0.0.1/32')`, owner.org))
	Must(owner.SetPreviewSettings(ctx, &hutch.PreviewSettings{ForwardAuth: auth}))
	as("ada@example.org").soonGets("with a grant of that address", p.Url, admitted)

	Contains(t, nobody(t).browsing(nil).follow(p.Url+"deep?a=1").text, `"URI":"/deep?a=1"`, `"X-Forwarded-Email":["ada@example.org"]`)
	h := as("ada@example.org").with("X-Team", "forged", "X_Role", "forged", "X-Auth-Request-Email", "forged").seen(p.Url).Header
	Equal(t, "what the app is told", fmt.Sprint(h["X-Team"], h["X_role"], h["X-Private"], h["X-Auth-Request-Email"], h["Cookie"]), "[red] [] [] [ada@example.org] [mine=1]")
	Equal(t, "the app's cookies", fmt.Sprint(as("ada@example.org").get(p.Url + "headers?Set-Cookie=_idp=x&Set-Cookie=a=b").Header["Set-Cookie"]), "[a=b]")
	as("eve@example.net").gets("outside the audience", p.Url, denied)
	Contains(t, as("fired").gets("whom the proxy refuses", p.Url, "403").text, "not any more")
	nobody(t).with("X-Auth-Request-Email", "ada@example.org").gets("a claim", p.Url, "302")
	as("ada@example.org").gets("a private preview", Must(sb.Expose(ctx, firstPort+1, hutch.ExposeOptions{})).Url, unknown)
	proxy.Close()
	as("ada@example.org").gets("while the proxy is down", p.Url, failed)
}
