package controlplane

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Whom a preview is shared with.
const (
	SharePrivate       = "private"
	ShareOrg           = "org"
	ShareAuthenticated = "authenticated"
	ShareLink          = "link"
	SharePublic        = "public"
)

// Shares are all of them.
var Shares = []string{SharePrivate, ShareOrg, ShareAuthenticated, ShareLink, SharePublic}

// DevToolsPort is a browser's remote control, in any sandbox, as a template may be built on the one named browser.
const DevToolsPort = 9222

var (
	dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	// ownLabels are the default ones, and those that a browser would show as other letters.
	ownLabels = regexp.MustCompile(`^([0-9]+-|..--)`)
	// reservedLabels would pass for the operator's, or are what other software looks for in a domain.
	reservedLabels = strings.Fields(`abuse account accounts acme admin api app apps assets auth autoconfig autodiscover billing blog cdn console
		dashboard dns docs download downloads ftp gateway help hutch id imap isatap localhost login logout mail mta-sts mx ns ns1 ns2 oauth oidc
		pop pop3 postmaster preview previews root security signin signup smtp sso static status support webmail wpad www`)
	headerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{0,63}$`)
	cookieName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
)

func checkPort(port int32) error {
	if port < 1 || port > 65535 {
		return invalid("the port is %d; it must be from 1 to 65535", port).On("the port")
	}
	return nil
}

func parseShare(text string) (string, error) {
	share := cmp.Or(normalName(text), SharePrivate)
	if !slices.Contains(Shares, share) {
		return "", invalid("%.40q is no share", text).Remedy("Use one of: %s.", strings.Join(Shares, ", ")).On("the share")
	}
	return share, nil
}

// checkLabel takes an empty one for the default.
func checkLabel(label string) error {
	const field = "the label"
	switch {
	case label == "":
	case !dnsLabel.MatchString(label):
		return invalid("%.80q can't be used as the label", label).Remedy("Use up to 63 letters, digits and inner hyphens.").On(field)
	case slices.Contains(reservedLabels, label):
		return invalid("the label %q is reserved", label).Remedy("Choose another.").On(field)
	case ownLabels.MatchString(label):
		return invalid("the label %q is reserved", label).Remedy("Choose another, which starts neither with a number and a hyphen, nor with two characters and two hyphens.").On(field)
	}
	return nil
}

// parseList reads each entry once, in order. A blank one is refused, as dropping it could leave a list that lets everyone in.
func parseList[T comparable](field string, entries []string, parse func(string) (T, error)) (all []T, err error) {
	if len(entries) > limits.PreviewEntries {
		return nil, fault.New(fault.LimitExceeded, "there are %d entries in %s; the limit is %d", len(entries), field, limits.PreviewEntries).On(field)
	}
	for _, text := range entries {
		var entry T
		text = strings.TrimSpace(text)
		if err = checkRequired("an entry in "+field, text, limits.KiB); err == nil {
			entry, err = parse(text)
		}
		if err != nil {
			return nil, fault.From(err).On(field)
		} else if !slices.Contains(all, entry) {
			all = append(all, entry)
		}
	}
	return all, nil
}

func parseNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if addr, bare := netip.ParseAddr(text); bare == nil && addr.Zone() == "" {
		network, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return network, invalid("%.60q is no network", text).Remedy("Write a CIDR, such as 203.0.113.0/24, or one address.")
	}
	// Visitors' addresses are unmapped.
	if network = network.Masked(); network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network, nil
}

// parseAudience returns an email address, or a domain.
func parseAudience(text string) (string, error) {
	if strings.Index(text, "@") > 0 {
		return normalEmail(text), checkEmail(normalEmail(text))
	}
	return parseDomain(text)
}

// parseWebOrigin returns one as a browser would send it.
func parseWebOrigin(text string) (string, error) {
	bad := invalid("%.100q is no origin", text).Remedy("Write a scheme and a host, with no path and no wildcard, as in https://app.example.com.")
	u, err := url.Parse(strings.TrimSuffix(strings.ToLower(text), "/"))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		return "", bad
	}
	host, err := idna.Lookup.ToASCII(u.Hostname())
	if err != nil || host == "" {
		return "", bad
	}
	if port := u.Port(); port != "" && u.Scheme+port != "http80" && u.Scheme+port != "https443" {
		host += ":" + port
	}
	return u.Scheme + "://" + host, nil
}

// forbids returns why a port may not have a share, if so.
func forbids(forbidden []string, port int32, share string, audience []string) error {
	switch {
	case slices.Contains(forbidden, share):
		return fault.New(fault.ShareForbidden, "the org forbids the share %q", share).
			Remedy("Choose another, or have an admin change the org's preview settings.").On("the share")
	case port == DevToolsPort && (share == SharePublic || share == ShareAuthenticated && len(audience) == 0):
		return fault.New(fault.ShareForbidden, "port %d is DevTools', and is never open to everyone", port).
			Because("Whoever reaches it controls the browser, and reads the sandbox's files.").Remedy("Use private, org or link.").On("the share")
	}
	return nil
}
