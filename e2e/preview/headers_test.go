package preview

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"hutch.dev/hutch/e2e/app"
	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestTheAppSeesItsOwnCredentialsAndNoneOfHutchs(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{Share: "link"})
	token, own := p.Link.Token, nobody(t).with("Authorization", "Bearer apps-own", "Cookie", "mine=1; a=b=c")
	for way, seen := range map[string]func() (string, visitor){
		"a header":  func() (string, visitor) { return "?a=1&b=2", own.with(hutch.PreviewTokenHeader, token) },
		"the query": func() (string, visitor) { return "?a=1&hutch%5Ftoken=" + token + "&b=2", own },
		"a cookie":  func() (string, visitor) { return "?a=1&b=2", own.with("Cookie", "hutch_preview_link="+token) },
		"a key, too": func() (string, visitor) {
			return "?a=1&b=2", own.with(hutch.PreviewTokenHeader, dev.Key, "Referer", p.Url)
		},
	} {
		query, v := seen()
		got := v.seen(home(p) + query)
		Equal(t, "by "+way, fmt.Sprint(got.URI, got.Header["Authorization"], got.Header["Cookie"]), "/?a=1&b=2[Bearer apps-own] [mine=1; a=b=c]")
		Equal(t, "Hutch's, by "+way, strings.Contains(fmt.Sprint(got), "hutch_"), false)
	}
	for _, bearer := range []string{token, dev.Key, Must(shared.Token(t.Context(), 0)).Token} {
		Equal(t, "a bearer of Hutch's", nobody(t).with("Authorization", "Bearer "+bearer).seen(home(p)).Header.Get("Authorization"), "")
	}
	nobody(t).gets("a key in the address", home(p)+"?hutch_token="+dev.Key, unknown)
}

func TestAClientCannotSayWhoItIs(t *testing.T) {
	Parallel(t)
	p, v := expose(t, hutch.ExposeOptions{Share: "public"}), nobody(t)
	for _, name := range []string{"X-Forwarded-Email", "x_forwarded_user", "X-Auth-Request-Email", "Remote-User", "Forwarded", "X-Real-IP", "X-Forwarded-For", "Cf-Access-Jwt-Assertion", "X-Own"} {
		Equal(t, name+" passes", strings.Contains(fmt.Sprint(v.with(name, "forged").seen(p.Url)), "forged"), name == "X-Own")
	}
	trailed := v.send("POST / HTTP/1.1\r\nHost: " + host(p) + "\r\nTransfer-Encoding: chunked\r\nTrailer: Remote-User\r\n\r\n1\r\na\r\n0\r\nRemote-User: forged\r\n\r\n")
	Contains(t, trailed.text, `"Body":"a"`, `"Trailer":null`)
	// A client may name headers that end at the proxy, but not Hutch's own.
	seen := v.with("Connection", "X-Forwarded-For, X-Own", "X-Own", "1").seen(p.Url)
	Equal(t, "after Connection", fmt.Sprint(seen.Header["X-Forwarded-For"], seen.Header["X-Own"]), "[127.0.0.1] []")
}

func TestTheAppCannotSetHutchsCookiesOrOthersOwn(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{})
	got := holder(t, dev.Key).get(p.Url + "headers?" + url.Values{
		"Set-Cookie": {
			"mine=1; Path=/; HttpOnly", "wide=1; DOMAIN =preview.localhost; Secure",
			"hutch_preview_link=x", " __Host-HUTCH_preview_person=x; Secure", "=hutch_preview_nonce=x",
		},
		"Clear-Site-Data": {`"cookies", "cache"`}, "Hutch-Preview-Error": {"forged"}, "Location": {fmt.Sprintf("http://localhost:%d/next?a", p.Port)},
	}.Encode())
	Equal(t, "cookies", strings.Join(got.Header["Set-Cookie"], " | "), "mine=1; Path=/; HttpOnly | wide=1; Secure")
	Equal(t, "what is cleared", got.Header.Get("Clear-Site-Data"), `"cache"`)
	Equal(t, "whose answer it is", got.verdict(), admitted)
	Equal(t, "a redirect to itself", got.Header.Get("Location"), p.Url+"next?a")
	Contains(t, fmt.Sprint(got.Header["Cache-Control"], got.Header["Content-Security-Policy"]), "private", "frame-ancestors 'self'")

	// Nor beside a WebSocket's answer.
	raw := func(text string) string {
		return p.Url + "raw?answer=" + url.QueryEscape(strings.ReplaceAll(text, "\n", "\r\n"))
	}
	upgraded := holder(t, dev.Key).with("Connection", "Upgrade", "Upgrade", "websocket").
		get(raw("HTTP/1.1 101 x\nConnection: Upgrade\nUpgrade: websocket\nSet-Cookie: hutch_preview_link=x\nSet-Cookie: mine=1\n\n"))
	Equal(t, "with an upgrade", fmt.Sprint(upgraded.StatusCode, upgraded.Header["Set-Cookie"]), "101 [mine=1]")
}

func TestAServiceWorkerNeedsLeave(t *testing.T) {
	Parallel(t)
	v := holder(t, dev.Key).with("Service-Worker", "script")
	v.gets("by default", expose(t, hutch.ExposeOptions{}).Url, denied)
	v.gets("with the setting", expose(t, hutch.ExposeOptions{ServiceWorkers: true}).Url, admitted)
	v.gets("where no token is needed", expose(t, hutch.ExposeOptions{Share: "public"}).Url, admitted)
}

func TestAnAppsChecksAgainstForgeryStillWork(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{Share: "public"})
	post := func(from string) string {
		var seen app.Seen
		OK(t, json.NewDecoder(nobody(t).with("Origin", from).open("POST", p.Url, nil).Body).Decode(&seen))
		return fmt.Sprint(seen.Header["Origin"], seen.Host, seen.Header["X-Forwarded-Host"])
	}
	Equal(t, "from its own page", post(origin(p)), fmt.Sprintf("[http://localhost:%d]localhost:%[1]d[localhost:%[1]d]", p.Port))
	Equal(t, "from another", post("http://elsewhere.test"), fmt.Sprintf("[http://elsewhere.test]localhost:%d[%s]", p.Port, host(p)))
}

func TestOnlyARedirectToTheAppItselfIsChanged(t *testing.T) {
	Parallel(t)
	p := expose(t, hutch.ExposeOptions{Share: "public"})
	for to, own := range map[string]bool{
		"http://127.0.0.1:%d/x?a": true, "https://0.0.0.0:%d/x?a": true, "//LOCALHOST:%d/x?a": true, "http://[::1]:%d/x?a": true,
		"http://localhost:%d0/x?a": false, "http://localhost:%d@elsewhere.test/x?a": false, "/%d": false,
	} {
		to = fmt.Sprintf(to, p.Port)
		Equal(t, to, nobody(t).get(p.Url+"headers?Location="+url.QueryEscape(to)).Header.Get("Location"), map[bool]string{true: p.Url + "x?a", false: to}[own])
	}
}
