package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/osthread"
)

// network has the world's namespace for a router between hosts. The clients are there too.
type network struct {
	*trial
	hosts int

	mu   sync.Mutex
	cuts []way
}

// host is a namespace with one link. Router is the other end of that, and so the clients' address as the host sees it.
type host struct {
	address, router string
	namespace       *os.File
}

// way is one direction between two addresses.
type way struct{ from, to string }

func both(a, b string) []way { return []way{{a, b}, {b, a}} }

func newNetwork(r *trial) *network {
	check(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)) // Of the world's namespace.
	n := &network{trial: r}
	r.cleanUp(n.mend)
	return n
}

func raise(name, address string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return errors.Join(netlink.AddrReplace(link, Must(netlink.ParseAddr(address))), netlink.LinkSetUp(link))
}

// addHost takes addresses that are set aside for documentation.
func (n *network) addHost() *host {
	n.hosts++
	h := &host{address: fmt.Sprint("192.0.2.", 4*n.hosts+2), router: fmt.Sprint("192.0.2.", 4*n.hosts+1)}
	check(osthread.Disposable(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			h.namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	}))
	link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: fmt.Sprint("host", n.hosts)}, PeerName: "eth0", PeerNamespace: netlink.NsFd(h.namespace.Fd())}
	check(netlink.LinkAdd(link))
	n.cleanUp(func() { check(errors.Join(netlink.LinkDel(link), h.namespace.Close())) })
	check(raise(link.Name, h.router+"/30"))
	check(h.inside(func() error {
		return errors.Join(raise("lo", "127.0.0.1/8"), raise("eth0", h.address+"/30"), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(h.router)}))
	}))
	return h
}

func (h *host) inside(work func() error) error {
	return osthread.Disposable(func() error {
		if err := unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// cut drops packets without a word to their sender, until heal is called.
func (n *network) cut(ways ...way) (heal func()) {
	n.change(func() { n.cuts = append(n.cuts, ways...) })
	return func() {
		n.change(func() {
			for _, w := range ways {
				if i := slices.Index(n.cuts, w); i >= 0 {
					n.cuts = slices.Delete(n.cuts, i, i+1)
				}
			}
		})
	}
}

func (n *network) mend() { n.change(func() { n.cuts = nil }) }

func (n *network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	nft := Must(nftables.New())
	table := nft.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "faults"})
	chain := nft.AddChain(&nftables.Chain{Table: table, Name: "cuts", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityFilter})
	nft.FlushChain(chain)
	for _, w := range n.cuts {
		nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 8}, // The source, and then the destination.
			&expr.Cmp{Register: 1, Data: slices.Concat(net.ParseIP(w.from).To4(), net.ParseIP(w.to).To4())},
			&expr.Verdict{Kind: expr.VerdictDrop},
		}})
	}
	check(nft.Flush())
}
