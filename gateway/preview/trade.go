package preview

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/secret"
)

const (
	signInPath = ownPaths + "signin"
	linkPath   = ownPaths + "link"
	// nonceLife has room for signing up on the way.
	nonceLife = time.Hour
	// afterLife keeps a link's cookie past its end, so that the page can say that it has expired.
	afterLife = 7 * 24 * time.Hour
)

func (v *visit) redirect(address string) {
	v.w.Header().Set("Cache-Control", "no-store")
	v.w.Header().Set("Location", address)
	v.w.WriteHeader(http.StatusFound)
}

// leaveToSignIn keeps a nonce that the browser has, as another tab may be on its way too.
func (v *visit) leaveToSignIn(path string) {
	nonce := append(v.nonces, rand.Text())[0]
	v.setCookie(nonceCookie, nonce, int(nonceLife.Seconds()))
	v.redirect(v.Plane.SignInURL(v.route, nonce, path))
}

func (v *visit) redeemGrant() error {
	trade, err := v.Plane.RedeemGrant(v.in.Context(), v.route, secret.New(v.in.URL.Query().Get("grant")), v.nonces)
	if err == nil {
		v.setCookie(personCookie, trade.Pass, int(time.Until(trade.Until).Seconds()))
		v.redirect(v.route.Origin + trade.Path)
	}
	return err
}

// tradeLink gives a browser a cookie for its token. Cookies are one host's, so it then leads the browser past the link's other
// ports, in their order, and home.
func (v *visit) tradeLink() error {
	trade, err := v.Plane.TradeLink(v.in.Context(), v.route, v.link)
	home, path, passed := slices.Index(trade.Linked, v.route.Origin), v.target(), -1
	if v.in.URL.Path == linkPath {
		query := v.in.URL.Query()
		passed, path = home, query.Get("path")
		home, _ = strconv.Atoi(query.Get("home"))
	}
	path = controlplane.LocalPath(path)
	switch {
	case err != nil && v.route.Guarded():
		return err
	case err != nil || home < 0 || home >= len(trade.Linked):
		v.redirect(v.route.Origin + path)
		return nil //nolint:nilerr // It needs no link.
	}
	name := linkCookie
	if v.framed() {
		name = frameCookie
	}
	v.setCookie(name, trade.Pass, int((time.Until(trade.Until) + afterLife).Seconds()))
	for i, origin := range trade.Linked {
		if i > passed && i != home {
			v.redirect(origin + linkPath + "?" + url.Values{controlplane.LinkParameter: {v.link}, "home": {strconv.Itoa(home)}, "path": {path}}.Encode())
			return nil
		}
	}
	v.redirect(trade.Linked[home] + path)
	return nil
}
