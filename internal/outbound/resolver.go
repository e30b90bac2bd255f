package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// cacheTime covers a sandbox's query and the connections that follow it. Go's resolver doesn't tell a record's own.
	cacheTime      = 5 * time.Second
	maxCached      = 10_000
	maxAddresses   = 16
	lookupPatience = 10 * time.Second
)

type resolver struct {
	*net.Resolver
	addresses []string
	servers   int
	preferred atomic.Int32

	mu    sync.Mutex
	cache map[string]answer
}

type answer struct {
	addresses []netip.Addr
	at        time.Time
}

func newResolver(servers []string) (*resolver, error) {
	r := &resolver{Resolver: &net.Resolver{PreferGo: true}, cache: map[string]answer{}}
	var addresses []string
	for _, server := range servers {
		server = strings.TrimSpace(server)
		address, err := netip.ParseAddrPort(server)
		if addr, notAddr := netip.ParseAddr(server); notAddr == nil {
			address, err = netip.AddrPortFrom(addr, 53), nil
		}
		if err != nil {
			return nil, fmt.Errorf("a resolver is written IP or IP:PORT, not %q", server)
		}
		addresses = append(addresses, address.String())
	}
	if len(addresses) > 0 {
		r.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			server, _ := ctx.Value(serverKey{}).(int)
			return new(net.Dialer).DialContext(ctx, network, addresses[server])
		}
	}
	r.addresses, r.servers = addresses, max(len(addresses), 1)
	return r, nil
}

type serverKey struct{}

// ask tries each server in turn, from the one that last answered.
func (r *resolver) ask(ctx context.Context, query func(context.Context) error) (err error) {
	for range r.servers {
		server := r.preferred.Load()
		try, cancel := context.WithTimeout(context.WithValue(ctx, serverKey{}, int(server)), lookupPatience/time.Duration(r.servers))
		err = query(try)
		cancel()
		if err == nil || NotFound(err) || ctx.Err() != nil {
			break
		}
		r.preferred.CompareAndSwap(server, (server+1)%int32(r.servers))
	}
	return err
}

// TXT returns a name's text records. A name that doesn't exist has none.
func (n *Network) TXT(ctx context.Context, name string) (records []string, err error) {
	err = n.resolver.ask(ctx, func(ctx context.Context) (err error) {
		records, err = n.resolver.LookupTXT(ctx, name+".")
		return err
	})
	if NotFound(err) {
		return nil, nil
	}
	return records, err
}

// lookup returns a name's addresses, IPv4 first.
func (r *resolver) lookup(ctx context.Context, name string) (addresses []netip.Addr, err error) {
	r.mu.Lock()
	cached := r.cache[name]
	r.mu.Unlock()
	if time.Since(cached.at) < cacheTime {
		return cached.addresses, nil
	}
	err = r.ask(ctx, func(ctx context.Context) (err error) {
		// With its last dot, or the host's search domains would make it another name.
		addresses, err = r.LookupNetIP(ctx, "ip", name+".")
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	addresses = slices.Clone(addresses[:min(len(addresses), maxAddresses)])
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.cache) >= maxCached {
		clear(r.cache)
	}
	r.cache[name] = answer{addresses, time.Now()}
	return addresses, nil
}

// NotFound reports whether err says that a name doesn't exist.
func NotFound(err error) bool {
	e, ok := errors.AsType[*net.DNSError](err)
	return ok && e.IsNotFound
}

// Missing reports whether a name is known not to exist.
func (n *Network) Missing(ctx context.Context, name string) bool {
	if n.config.ProxyResolves && n.proxied(name, 443) {
		return false
	}
	_, err := n.resolver.lookup(ctx, name)
	return NotFound(err)
}
