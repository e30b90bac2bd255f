package outbound

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Nothing here is dialled.

var classes = map[Class]string{
	Metadata:  "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd00:ec2::23 fd20:ce::254",
	LinkLocal: "169.254.0.0 169.254.255.255 fe80::1 fe80::1%eth0 febf::1",
	Loopback:  "127.0.0.1 127.255.255.255 ::1",
	Private:   "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 fc00::1 fdff::1 fec0::1",
	CGNAT:     "100.64.0.0 100.127.255.255",
	Multicast: "224.0.0.1 239.255.255.255 ff02::1",
	Reserved:  "198.18.0.1 198.19.255.255 240.0.0.1 192.0.0.8 2001:2::1",
	Unusable:  "0.0.0.0 0.1.2.3 255.255.255.255 :: ::2 64:ff9b:1::a00:1 2001::a00:1 100::1 4000::1",
	Public:    "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.255.255 223.255.255.255 2600::1 2003::1",
}

func wrappings(addr netip.Addr) (all []netip.Addr) {
	b := addr.As4()
	for _, start := range []string{"::", "::ffff:", "::ffff:0:", "64:ff9b::"} {
		all = append(all, netip.MustParseAddr(start+addr.String()))
	}
	return append(all, netip.AddrFrom16([16]byte{0x20, 2, b[0], b[1], b[2], b[3], 15: 1}))
}

func TestClasses(t *testing.T) {
	for want, addresses := range classes {
		for text := range strings.FieldsSeq(addresses) {
			all := []netip.Addr{netip.MustParseAddr(text)}
			if all[0].Is4() {
				all = append(all, wrappings(all[0])...)
			}
			for _, addr := range all {
				if got := Classify(addr); got != want {
					t.Errorf("%v is %s, want %s", addr, got, want)
				}
			}
		}
	}
	if Classify(netip.Addr{}) != Unusable {
		t.Error("no address passes for one")
	}
}

func checkAgainstTheLibrary(t *testing.T, addr netip.Addr) {
	if inner := Unwrap(addr); Classify(addr) == Public && (!inner.IsGlobalUnicast() || inner.IsPrivate()) {
		t.Fatalf("%v passes for public", addr)
	}
	if addr.Is4() && addr.As4()[0] != 0 {
		for _, wrapped := range wrappings(addr) {
			if Classify(wrapped) != Classify(addr) {
				t.Fatalf("%v is %s, and %v is %s", addr, Classify(addr), wrapped, Classify(wrapped))
			}
		}
	}
}

func TestNoWrappingChangesAClass(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 1 << 16 {
		bytes := [16]byte{}
		_, _ = random.Read(bytes[:])
		bytes[0], bytes[1] = byte(i>>8), byte(i)
		checkAgainstTheLibrary(t, netip.AddrFrom4([4]byte(bytes[:])))
		checkAgainstTheLibrary(t, netip.AddrFrom16(bytes))
	}
}

func FuzzClassify(f *testing.F) {
	f.Add([]byte{169, 254, 169, 254})
	f.Add(netip.MustParseAddr("64:ff9b::10.0.0.1").AsSlice())
	f.Fuzz(func(t *testing.T, bytes []byte) {
		if addr, ok := netip.AddrFromSlice(bytes); ok {
			checkAgainstTheLibrary(t, addr)
		}
	})
}

func TestNoGrantOpensMetadata(t *testing.T) {
	everything := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	n, _ := New(Config{GrantsCoverNodes: true})
	for class, addresses := range classes {
		for text := range strings.FieldsSeq(addresses) {
			addr := netip.MustParseAddr(text)
			grants := append(everything, netip.PrefixFrom(addr, addr.BitLen()))
			never := class == Metadata || class == LinkLocal || class == Multicast || class == Unusable
			if with, without := n.Check(addr, grants), n.Check(addr, nil); (with != nil) != never || (without == nil) != (class == Public) {
				t.Errorf("%v: with grants %v, and without %v", addr, with, without)
			}
		}
	}
}

func TestANodesAddressIsGrantedOnlyAlone(t *testing.T) {
	n, _ := New(Config{})
	node := netip.MustParseAddr("203.0.113.9")
	if err := n.Check(node, nil); err != nil {
		t.Errorf("before it is a node's: %v", err)
	}
	n.SetFleet([]netip.Addr{node})
	for _, addr := range append(wrappings(node), node, netip.MustParseAddr("127.0.0.1")) {
		wide, _ := Unwrap(addr).Prefix(24)
		alone, _ := Unwrap(addr).Prefix(32)
		if n.Check(addr, []netip.Prefix{wide}) == nil || n.Check(addr, []netip.Prefix{alone}) != nil {
			t.Errorf("%v is not opened by just its own grant", addr)
		}
	}
}

func TestBadSettingsAreRefusedWithoutAPassword(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca")
	_ = os.WriteFile(notPEM, []byte("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"), 0o600)
	for _, config := range []Config{{Proxy: "socks5://u:hunter2@p:1"}, {Proxy: "http://u:hunter2%@p:1"}, {Proxy: "p:3128"}, {Resolvers: []string{"dns.example"}}, {CAFiles: []string{notPEM}}} {
		if _, err := New(config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: %v", config, err)
		}
	}
}
