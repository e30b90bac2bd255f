package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/pki"
)

// Trust is how far a node is believed.
type Trust struct {
	// MaxTier is empty for no ceiling.
	MaxTier string
	// Enrolment is what its certificate must have.
	Enrolment string
	// Advertised means that the node chose its address, and Unproven that no replica has found it there yet.
	Advertised, Unproven bool
	Revoked              bool
}

// outdates reports whether what was learnt of a node under the other no longer holds.
func (t Trust) outdates(other Trust) bool {
	t.Unproven = other.Unproven
	return t != other
}

// Identity is how a replica proves itself to the named node, and checks that node's certificate.
type Identity interface {
	ClientConfig(node string) *tls.Config
}

const (
	dialPatience      = 5 * time.Second
	handshakePatience = 30 * time.Second
)

var errRevoked = errors.New("the node has been revoked")

// MayAdvertise returns an error unless a node may have replicas dial that address. Only one on their host may name loopback.
func MayAdvertise(addr netip.Addr, onThisHost bool) error {
	if class := outbound.Classify(addr); class != outbound.Public && !class.Grantable() || class == outbound.Loopback && !onThisHost {
		return fmt.Errorf("%s is a %s address", addr, class)
	}
	return nil
}

// dialer judges what an advertised name resolves to, each time.
func dialer(address string, advertised bool) *net.Dialer {
	d := &net.Dialer{Timeout: dialPatience}
	if _, isName := netip.ParseAddrPort(address); advertised && isName != nil {
		d.Control = func(_, resolved string, _ syscall.RawConn) error {
			to, _ := netip.ParseAddrPort(resolved)
			return MayAdvertise(to.Addr(), false)
		}
	}
	return d
}

// stayPut follows no redirect, by which a node could have a replica call anything.
func stayPut(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func checkEnrolment(claims pki.Claims, enrolment string) error {
	if claims.Enrolment != enrolment {
		return errors.New("its certificate is that of an earlier node of this name")
	}
	return nil
}

// dialTLS is the only way to the node.
func (n *Node) dialTLS(identity Identity) func(ctx context.Context, network, address string) (net.Conn, error) {
	config := identity.ClientConfig(n.Name)
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return checkEnrolment(pki.ClaimsOf(state.PeerCertificates[0]), n.trust.Enrolment)
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if n.trust.Revoked {
			return nil, errRevoked
		}
		raw, err := dialer(address, n.trust.Advertised).DialContext(ctx, network, address)
		if err == nil {
			raw, err = n.wires.add(raw)
		}
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, handshakePatience)
		defer cancel()
		conn := tls.Client(raw, config)
		// Sandboxes are kept from nodes' addresses, so one that could claim any could cut them off from it.
		if err = conn.HandshakeContext(ctx); err == nil || !n.trust.Advertised {
			n.peer.Store(new(raw.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()))
		}
		if err != nil {
			raw.Close()
			return nil, err
		}
		return conn, nil
	}
}

// succeed returns the Node that takes old's place, which may be nil.
func (f *Fleet) succeed(old *Node, name string, settings Settings) *Node {
	n := newNode(name, settings.Address, f.identity)
	if n.trust = settings.Trust; old == nil {
		return n
	} else if old.trust.Enrolment == settings.Enrolment && !old.trust.Revoked && !settings.Revoked {
		n.wires = old.wires
	} else {
		old.wires.cut()
	}
	old.transport.CloseIdleConnections()
	return n
}

// Keep forgets all nodes but these.
func (f *Fleet) Keep(nodes []*Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(nodes) == len(f.nodes) {
		return
	}
	kept := make(map[string]*Node, len(nodes))
	for _, n := range nodes {
		kept[n.Name] = n
	}
	for name, n := range f.nodes {
		if kept[name] == nil {
			n.wires.cut()
			delete(f.nodes, name)
		}
	}
}
