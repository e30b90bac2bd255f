package fleet

import (
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/internal/pki"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func TestWhatANodeMayAdvertise(t *testing.T) {
	for text, want := range map[string]bool{
		"10.1.2.3": true, "192.0.2.1": true, "fd00::1": true,
		"127.0.0.1": false, "::1": false, "169.254.169.254": false, "64:ff9b::a9fe:a9fe": false, "0.0.0.0": false, "224.0.0.1": false, "fe80::1": false,
	} {
		if err := MayAdvertise(netip.MustParseAddr(text), false); (err == nil) != want {
			t.Errorf("%s: %v", text, err)
		}
	}
	// A name is judged by what it resolves to, unless the operator gave it.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	name := strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1)
	for _, advertised := range []bool{false, true} {
		conn, err := dialer(name, advertised).Dial("tcp4", name)
		if err == nil {
			conn.Close()
		}
		if (err != nil) != advertised {
			t.Errorf("advertised %t: %v", advertised, err)
		}
	}
}

func TestAStatusIsCutDownToWhatCanBeTrue(t *testing.T) {
	for _, c := range []struct{ runtime, declared, ceiling, want string }{
		{"firecracker", "hardware-kvm", "", "hardware-kvm"}, {"firecracker", "hardware-kvm", "gvisor", "gvisor"}, {"kernel", "kernel", "pvm", "kernel"},
		{"kernel", "better", "pvm", ""}, {"<b>", "kernel", "", ""},
	} {
		s := &nodev1.GetStatusResponse{
			Runtime: c.runtime, Tier: c.declared, MaxSandboxes: -1 << 31, Pooled: map[string]int32{"scope": -5},
			Templates: map[string]string{"base": "d", "Visit example.com": "d"}, Sandboxes: map[string]*nodev1.SandboxStatus{"a": {}, "a\x00": {}},
		}
		(&Node{trust: Trust{MaxTier: c.ceiling}}).believe(s)
		if s.Tier != c.want || s.MaxSandboxes != 0 || s.Pooled["scope"] != 0 || len(s.Templates) != 1 || len(s.Sandboxes) != 1 {
			t.Errorf("%v gives %v", c, s)
		}
	}
}

func TestAReplicasCertificateIsShortLived(t *testing.T) {
	ca, err := pki.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	twice := func(lifetime time.Duration) (_, _ *tls.Certificate) {
		get := ca.Replica(lifetime).ClientConfig("one").GetClientCertificate
		first, _ := get(nil)
		time.Sleep(min(lifetime, 10*time.Millisecond))
		second, _ := get(nil)
		return first, second
	}
	if first, second := twice(time.Hour); !first.Leaf.Equal(second.Leaf) || time.Until(first.Leaf.NotAfter) > time.Hour {
		t.Errorf("it lasts until %v, and then %v", first.Leaf.NotAfter, second.Leaf.NotAfter)
	}
	if first, second := twice(time.Millisecond); first.Leaf.Equal(second.Leaf) {
		t.Error("it is not renewed")
	}
}
