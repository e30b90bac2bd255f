package joining

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const label = `[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?`

var (
	nodeName = regexp.MustCompile(`^` + label + `$`)
	hostName = regexp.MustCompile(`^(` + label + `\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?\.?$`)
)

// ParseName returns a node's name as it is stored. Dots become hyphens, so that a host's name will do.
func ParseName(text string) (string, error) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), ".", "-")
	if !nodeName.MatchString(name) {
		return "", fmt.Errorf("a node's name is up to 63 letters, digits, hyphens and dots, not %.80q", text)
	}
	return name, nil
}

// ParseAddress returns HOST:PORT as it is stored, in which it can be nothing but the host of a URL.
func ParseAddress(text string) (string, error) {
	host, portText, err := net.SplitHostPort(strings.ToLower(strings.TrimSpace(text)))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, notIP := netip.ParseAddr(host); err == nil && portErr == nil && port > 0 {
		if notIP == nil && ip.Zone() == "" {
			return netip.AddrPortFrom(ip.Unmap(), uint16(port)).String(), nil
		} else if len(host) <= 253 && hostName.MatchString(host) {
			return host + ":" + strconv.FormatUint(port, 10), nil
		}
	}
	return "", fmt.Errorf("a node's address is HOST:PORT, not %.80q", text)
}
