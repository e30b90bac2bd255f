// Package clientaddr says which address a request came from.
package clientaddr

import (
	"net/http"
	"net/netip"
	"strings"
)

// Of returns the client's address, given how many trusted proxies stand before the server.
//
// Each of those appends its own peer to X-Forwarded-For, so only that many entries, from the right, are believed.
// A request with fewer, or with one that is no address, has not come through them, and gets its connection's address.
func Of(r *http.Request, proxies int) netip.Addr {
	addr, _ := Find(r, proxies)
	return addr
}

// Find is Of, and also reports whether the request has come the way that it should.
func Find(r *http.Request, proxies int) (_ netip.Addr, sure bool) {
	if proxies == 0 {
		return parse(r.RemoteAddr), true
	}
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	if proxies > 0 && len(hops) >= proxies {
		if addr := parse(hops[len(hops)-proxies]); addr.IsValid() {
			return addr, true
		}
	}
	return parse(r.RemoteAddr), false
}

// parse takes an address with or without a port, as proxies differ.
func parse(text string) netip.Addr {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// Bucket returns what to count an address under: itself, or for IPv6 its /64, all of which one client may hold.
func Bucket(addr netip.Addr) string {
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}
