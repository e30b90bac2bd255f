// Package trap catches all that a sandbox sends. Its network namespace has no link to anywhere: every address is
// local there, and nftables hands connections and datagrams to sockets that the node holds.
// When those are closed, or the node is dead, the same rules refuse everything.
package trap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/osthread"
)

// Guest is every sandbox's address.
var Guest = netip.AddrFrom4(guestproto.SandboxNetwork.Address)

// Trap is the node's sockets in one sandbox's namespace.
type Trap struct {
	// TCP accepts connections whose local address is where the sandbox meant to go.
	TCP net.Listener
	udp *net.UDPConn
	// raw sends datagrams from any address. A bound socket can't, while a kernel sandbox holds that port itself.
	raw net.PacketConn
}

// Set lays a trap in a network namespace, in place of any earlier one.
func Set(namespace *os.File) (*Trap, error) {
	t := &Trap{}
	err := osthread.Disposable(func() (err error) {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := t.listen(); err != nil {
			return err
		}
		// Rules first: the route alone would lead a kernel sandbox to its own servers.
		if err := setRules(t.TCP.Addr().(*net.TCPAddr).Port, t.udp.LocalAddr().(*net.UDPAddr).Port); err != nil {
			return fmt.Errorf("nftables, which needs the modules nft_tproxy and nft_reject_ipv4: %w", err)
		}
		return setRoute()
	})
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("catch the sandbox's traffic: %w", err)
	}
	return t, nil
}

func (t *Trap) listen() error {
	config := net.ListenConfig{KeepAlive: -1, Control: func(network, _ string, c syscall.RawConn) (err error) {
		return errors.Join(c.Control(func(fd uintptr) {
			if err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1); err == nil && network == "udp4" {
				err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1)
			}
		}), err)
	}}
	config.SetMultipathTCP(false)
	ctx := context.Background()
	err := onFreePort(func(address string) (err error) {
		t.TCP, err = config.Listen(ctx, "tcp4", address)
		return err
	})
	if err != nil {
		return err
	}
	err = onFreePort(func(address string) error {
		udp, err := config.ListenPacket(ctx, "udp4", address)
		t.udp, _ = udp.(*net.UDPConn)
		return err
	})
	if err == nil {
		t.raw, err = new(net.ListenConfig).ListenPacket(ctx, fmt.Sprint("ip4:", unix.IPPROTO_RAW), "0.0.0.0")
	}
	return err
}

// onFreePort tries ports that a kernel sandbox, which shares them, is unlikely to want or to have taken.
func onFreePort(listen func(address string) error) error {
	for port := 65401; port < 65433; port++ {
		if err := listen(fmt.Sprint("127.0.0.1:", port)); !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
	}
	return listen("127.0.0.1:0")
}

// Close closes the sockets, but not the connections that were accepted.
func (t *Trap) Close() {
	if t.TCP != nil {
		t.TCP.Close()
	}
	if t.udp != nil {
		t.udp.Close()
	}
	if t.raw != nil {
		t.raw.Close()
	}
}
