package netpolicy

import (
	"net/netip"
	"slices"
)

// Subtract returns ranges that have just the addresses that are in from and not in holes. All must be masked.
func Subtract(from, holes []netip.Prefix) (rest []netip.Prefix) {
	for _, whole := range from {
		within := slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
		if len(within) == 0 {
			rest = append(rest, whole)
		} else if !slices.ContainsFunc(within, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }) {
			rest = append(rest, Subtract(halves(whole), within)...)
		}
	}
	return rest
}

func halves(whole netip.Prefix) []netip.Prefix {
	bits, bytes := whole.Bits(), whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return []netip.Prefix{netip.PrefixFrom(whole.Addr(), bits+1), netip.PrefixFrom(upper, bits+1)}
}
