package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	"hutch.dev/hutch/internal/limits"
)

// Subtract returns ranges that have just the addresses that are in from and not in holes. All must be masked.
// It stops at one more than a set of rules can have.
func Subtract(from, holes []netip.Prefix) (rest []netip.Prefix) {
	var done []netip.Prefix
	for _, whole := range slices.SortedStableFunc(slices.Values(from), func(a, b netip.Prefix) int { return cmp.Compare(a.Bits(), b.Bits()) }) {
		if !slices.ContainsFunc(done, whole.Overlaps) {
			done, rest = append(done, whole), appendRest(rest, whole, holes)
		}
	}
	return rest
}

func appendRest(rest []netip.Prefix, whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	within := slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
	if len(rest) > limits.NetworkRules || slices.ContainsFunc(within, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }) {
		return rest
	} else if len(within) == 0 {
		return append(rest, whole)
	}
	bits, bytes := whole.Bits(), whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return appendRest(appendRest(rest, netip.PrefixFrom(whole.Addr(), bits+1), within), netip.PrefixFrom(upper, bits+1), within)
}
