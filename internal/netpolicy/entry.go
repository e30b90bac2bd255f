package netpolicy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Target is where a sandbox wants to go: to a name, or else to an address.
type Target struct {
	Name string
	Addr netip.Addr
	// Port is zero for a DNS query, which any port's rule lets through.
	Port uint16
	UDP  bool
}

// Host returns the name, or else the address.
func (t Target) Host() string {
	if t.Name != "" {
		return t.Name
	}
	return t.Addr.String()
}

// String returns the entry that names just this target.
func (t Target) String() string {
	e := Entry{name: t.Name, udp: t.UDP}
	if t.Name == "" {
		e.prefix = netip.PrefixFrom(t.Addr, t.Addr.BitLen())
	}
	if t.Port != 0 {
		e.ports = ports{{t.Port, t.Port}}
	}
	return e.String()
}

// Entry names a set of targets: HOST[:PORTS][/udp].
type Entry struct {
	// Either name or prefix is set.
	name     string
	wildcard bool
	prefix   netip.Prefix
	ports    ports
	udp      bool
}

// ParseEntry reads one entry, which is no preset.
func ParseEntry(text string) (e Entry, err error) {
	text = trim(text)
	if strings.Contains(text, "://") {
		return e, errors.New("it is a URL; write its host alone" + suggestHost(text))
	}
	if cut := len(text) - len("/udp"); cut > 0 && (strings.EqualFold(text[cut:], "/udp") || strings.EqualFold(text[cut:], "/tcp")) {
		text, e.udp = text[:cut], strings.EqualFold(text[cut:], "/udp")
	}
	if at := strings.LastIndex(text, "@"); at >= 0 && !strings.Contains(text[:at], "/") {
		return e, errors.New("write the host alone, without a user and '@'")
	}
	host, portText, hasPorts := text, "", false
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		if host, portText, hasPorts = strings.Cut(inner, "]:"); !hasPorts {
			if host, bracketed = strings.CutSuffix(inner, "]"); !bracketed {
				return e, errors.New("write an IPv6 address with ports as [2001:db8::1]:443")
			}
		}
	} else if strings.Count(text, ":") == 1 {
		host, portText, hasPorts = strings.Cut(text, ":")
	}
	if strings.Contains(portText, "/") {
		return e, pathError(text)
	}
	if err := e.parseHost(host); err != nil {
		return e, err
	}
	if hasPorts {
		e.ports, err = parsePorts(portText)
	}
	return e, err
}

// trim also drops the mark that some editors put before a file's first line.
func trim(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), "\uFEFF"))
}

func suggestHost(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" && !strings.Contains(u.Host, "/") {
		if e, err := ParseEntry(u.Host); err == nil {
			return fmt.Sprintf(", as %q", e)
		}
	}
	return `, as "example.com"`
}

func pathError(text string) error {
	return errors.New("only an HTTP rule can have a path; write the host alone" + suggestHost("https://"+text))
}

func (e *Entry) parseHost(host string) (err error) {
	before, _, slashed := strings.Cut(host, "/")
	if addr, notAddr := netip.ParseAddr(before); notAddr == nil {
		if e.prefix = netip.PrefixFrom(addr, addr.BitLen()); slashed || addr.Zone() != "" {
			if e.prefix, err = netip.ParsePrefix(host); err != nil {
				return errors.New("write an address as 192.0.2.7, and a range as 192.0.2.0/24")
			}
		}
		if e.prefix != e.prefix.Masked() {
			return fmt.Errorf("the range is written %s", e.prefix.Masked())
		}
		if addr.Is4In6() {
			e.prefix = netip.PrefixFrom(addr.Unmap(), e.prefix.Bits()-96)
		}
		return nil
	} else if slashed {
		return pathError(host)
	}
	if host, e.wildcard = strings.CutPrefix(host, "*."); host == "*" {
		return errors.New("to allow every host, use the mode open")
	} else if strings.Contains(host, "*") || strings.HasPrefix(host, ".") {
		return errors.New("a wildcard is written *.example.com")
	}
	if e.name, err = Name(host); err == nil && !e.wildcard && presets[e.name] != nil {
		return errors.New("a preset stands alone; for ports or an HTTP rule, name its hosts")
	} else if err == nil && !e.wildcard && !strings.Contains(e.name, ".") {
		return fmt.Errorf("a name needs a dot, and the presets are %s", strings.Join(PresetNames(), ", "))
	}
	return err
}

// String returns the entry's one spelling.
func (e Entry) String() string {
	text := e.name
	switch {
	case e.wildcard:
		text = "*." + text
	case e.prefix.IsSingleIP():
		text = e.prefix.Addr().String()
	case e.prefix.IsValid():
		text = e.prefix.String()
	}
	if len(e.ports) > 0 {
		if e.prefix.Addr().Is6() {
			text = "[" + text + "]"
		}
		text += ":" + e.ports.String()
	}
	if e.udp {
		text += "/udp"
	}
	return text
}

// Domain returns the name that the entry's names are, or are below. It is empty for addresses.
func (e Entry) Domain() string { return e.name }

// HasHost reports whether the entry names t's host, on any port.
func (e Entry) HasHost(t Target) bool {
	switch {
	case e.name == "":
		return t.Name == "" && e.prefix.Contains(t.Addr)
	case e.wildcard:
		return below(t.Name, e.name)
	}
	return t.Name == e.name
}

// Allows reports whether the entry, as an allow entry, names t. It is for TCP unless it says /udp.
func (e Entry) Allows(t Target) bool {
	return e.HasHost(t) && (t.Port == 0 || e.udp == t.UDP && e.ports.has(t.Port))
}

// denies is Allows for a deny entry, which is for both protocols unless it says /udp.
// Only one that leaves a name nothing stops its DNS query.
func (e Entry) denies(t Target) bool {
	return e.HasHost(t) && (t.UDP || !e.udp) && (len(e.ports) == 0 || t.Port != 0 && e.ports.has(t.Port))
}

func (e Entry) coversHost(other Entry) bool {
	switch {
	case e.name == "":
		return e.prefix.Contains(other.prefix.Addr()) && e.prefix.Bits() <= other.prefix.Bits()
	case e.wildcard:
		return below(other.name, e.name) || other.wildcard && other.name == e.name
	}
	return !other.wildcard && other.name == e.name
}

// Among reports whether one of the entries names all of e's hosts, on any port.
func (e Entry) Among(entries []Entry) bool {
	return slices.ContainsFunc(entries, func(other Entry) bool { return other.coversHost(e) })
}

// Covered reports whether the allow entries together name all that e does.
func (e Entry) Covered(by []Entry) bool {
	var all ports
	for _, other := range by {
		if other.udp == e.udp && other.coversHost(e) {
			all = append(all, other.ports.ranges()...)
		}
	}
	return len(all) > 0 && merge(all).cover(e.ports)
}
