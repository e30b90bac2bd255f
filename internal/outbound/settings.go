package outbound

import (
	"net/http"
	"net/url"
	"slices"
)

// Proxy is an http.Transport's, for a library that takes no dialer. Only the operator's own addresses may go that way.
func (n *Network) Proxy(r *http.Request) (*url.URL, error) {
	if n.proxy == nil {
		return nil, nil
	}
	return n.proxyFor(r.URL)
}

// Resolvers returns those that the operator has named, as IP:PORT.
func (n *Network) Resolvers() []string { return slices.Clone(n.resolver.addresses) }
