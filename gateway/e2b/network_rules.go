package e2b

import (
	"net/netip"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// allTraffic is the clients' name for every destination.
const allTraffic = "0.0.0.0/0"

var everywhere = []netip.Prefix{netip.MustParsePrefix(allTraffic)}

// destinations are E2B's rules: all is allowed but what is denied, and an allow entry wins. In Hutch a deny entry does.
type destinations struct {
	AllowOut   []string `json:"allowOut,omitzero"`
	DenyOut    []string `json:"denyOut,omitzero"`
	DNSServers []string `json:"dnsServers,omitzero"`
}

// translate returns native rules. They have no mode if that is left to the default.
func (d destinations) translate(internet bool) (*hutchv1.NetworkRules, error) {
	if n := len(d.AllowOut) + len(d.DenyOut); n > limits.NetworkRules {
		return nil, fault.New(fault.LimitExceeded, "allowOut and denyOut have %d entries; the limit is %d", n, limits.NetworkRules)
	}
	denied, err := d.denied()
	if err != nil {
		return nil, err
	} else if !internet {
		denied = append(denied, everywhere...)
	}
	allowed, names, err := d.allowed()
	if err != nil {
		return nil, err
	}
	// The clients document domains without any denyOut as the only ones that are allowed.
	closed, rules := coverAll(denied) || len(names) > 0 && len(denied) == 0, &hutchv1.NetworkRules{}
	switch {
	case len(names) > 0 && !closed:
		return nil, invalid("allowOut has a domain, so denyOut must have ALL_TRAFFIC (%s)", allTraffic).
			Because("A domain can't be an exception to some ranges.").Remedy("Deny all traffic, and allowOut's entries are the exceptions.")
	case coverAll(allowed):
		rules.Mode, rules.Deny = netpolicy.Open, texts(netpolicy.Subtract(denied, allowed))
	case closed && len(names)+len(allowed) == 0:
		rules.Mode = netpolicy.None
	case closed:
		rules.Mode, rules.Allow = netpolicy.Allowlist, append(names, texts(allowed)...)
	default:
		rules.Allow, rules.Deny = texts(allowed), texts(netpolicy.Subtract(denied, allowed))
	}
	if len(rules.Allow)+len(rules.Deny) > limits.NetworkRules {
		return nil, fault.New(fault.LimitExceeded, "denyOut without what allowOut has makes more than %d network rules", limits.NetworkRules).
			Remedy("Make fewer exceptions within denied ranges, or deny all traffic.")
	}
	return rules, nil
}

func (d destinations) denied() (ranges []netip.Prefix, _ error) {
	for _, text := range d.DenyOut {
		r, ok := parseRange(text)
		if !ok {
			return nil, invalid("invalid denied CIDR %.100q", text).Because("denyOut takes addresses and ranges, and no domains.").
				Remedy("Write it as 192.0.2.7 or 192.0.2.0/24.")
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// allowed has the DNS servers among the ranges if there is a name. None is needed, as the node answers in place of any.
func (d destinations) allowed() (ranges []netip.Prefix, names []string, _ error) {
	for _, text := range d.AllowOut {
		if r, ok := parseRange(text); ok {
			ranges = append(ranges, r)
		} else if name, ok := parseDomain(text); ok {
			names = append(names, name)
		} else {
			return nil, nil, invalid("invalid allowed address or domain %.100q", text).
				Remedy("Write it as 192.0.2.7, 192.0.2.0/24, example.com or *.example.com. For every host, use %s.", allTraffic)
		}
	}
	if len(d.DNSServers) > limits.DNSServers {
		return nil, nil, fault.New(fault.LimitExceeded, "dnsServers has %d entries; the limit is %d", len(d.DNSServers), limits.DNSServers)
	}
	for _, text := range d.DNSServers {
		if addr, _ := netip.ParseAddr(text); !addr.Is4() {
			return nil, nil, invalid("dnsServers has %.100q, which is no IPv4 address", text)
		} else if len(names) > 0 {
			ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return ranges, names, nil
}

func parseRange(text string) (netip.Prefix, bool) {
	r, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil && addr.Zone() == "" {
		r, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if r = r.Masked(); r.Addr().Is4In6() {
		r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-96)
	}
	return r, err == nil
}

// parseDomain takes a name or a wildcard, without the ports that a native entry may have.
func parseDomain(text string) (string, bool) {
	e, err := netpolicy.ParseEntry(text)
	return e.String(), err == nil && e.Domain() != "" && !strings.ContainsAny(text, ":/")
}

func coverAll(ranges []netip.Prefix) bool { return len(netpolicy.Subtract(everywhere, ranges)) == 0 }

// texts spells ranges as native rules do.
func texts(ranges []netip.Prefix) (all []string) {
	seen := map[netip.Prefix]bool{}
	for _, r := range ranges {
		if text := r.String(); !seen[r] {
			if seen[r] = true; r.IsSingleIP() {
				text = r.Addr().String()
			}
			all = append(all, text)
		}
	}
	return all
}

// describes reports whether a sandbox's rules are still just what these stand for.
func (d destinations) describes(internet bool, rules *hutchv1.NetworkRules) bool {
	meant, err := d.translate(internet)
	if err != nil || len(rules.Http) > 0 || rules.Mode != meant.Mode && (meant.Mode != "" || rules.Mode != netpolicy.Open) {
		return false
	}
	same := func(a, b []string) bool {
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Sorted(slices.Values(b)))
	}
	return same(meant.Allow, rules.Allow) && same(meant.Deny, rules.Deny)
}

// destinationsOf is for rules that no client has put in its own terms. Ports and denied names keep their native spelling.
func destinationsOf(rules *hutchv1.NetworkRules) (d destinations) {
	if d.DenyOut = rules.Deny; rules.Mode == netpolicy.Open {
		return d
	} else if rules.Mode == netpolicy.None {
		return destinations{DenyOut: []string{allTraffic}}
	}
	var denied []netip.Prefix
	for _, text := range rules.Deny {
		if r, ok := parseRange(text); ok {
			denied = append(denied, r)
		}
	}
	if layer, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{Allow: rules.Allow, Deny: rules.Deny, HTTP: rules.Http}); err == nil {
		for _, text := range layer.Reachable() {
			if r, ok := parseRange(text); ok {
				d.AllowOut = append(d.AllowOut, texts(netpolicy.Subtract([]netip.Prefix{r}, denied))...)
			} else {
				d.AllowOut = append(d.AllowOut, text)
			}
		}
	}
	if !slices.Contains(d.DenyOut, allTraffic) {
		d.DenyOut = append(slices.Clone(d.DenyOut), allTraffic)
	}
	return d
}
