package e2b

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"hutch.dev/hutch/internal/netpolicy"
)

func TestAnAddressIsReachedIfItIsAllowedOrNotDenied(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, byte(last)}) }
	some := func() (entries []string) {
		for range random.IntN(4) {
			entries = append(entries, netip.PrefixFrom(address(random.IntN(256)), []int{0, 1, 24, 25, 27, 30, 32}[random.IntN(7)]).String())
		}
		return entries
	}
	for range 300 {
		d := destinations{AllowOut: some(), DenyOut: some()}
		rules, err := d.translate(true)
		if err != nil {
			t.Fatal(d, err)
		}
		rules.Mode = cmp.Or(rules.Mode, netpolicy.Open)
		layer, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Mode: rules.Mode, Allow: rules.Allow, Deny: rules.Deny})
		if err != nil {
			t.Fatal(d, err)
		} else if rules.Allow, rules.Deny = layer.Rules.Allow, layer.Rules.Deny; !d.describes(true, rules) {
			t.Fatalf("%v doesn't describe its own %v", d, rules)
		}
		for last := range 256 {
			has := func(entry string) bool { return netip.MustParsePrefix(entry).Contains(address(last)) }
			want := slices.ContainsFunc(d.AllowOut, has) || !slices.ContainsFunc(d.DenyOut, has)
			if got := (netpolicy.Policy{layer}).Judge(netpolicy.Target{Addr: address(last), Port: 443}); got.Allowed != want {
				t.Fatalf("%v became %v, and %v is judged %v", d, rules, address(last), got)
			}
		}
	}
}
