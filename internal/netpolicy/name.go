// Package netpolicy parses network rules, and judges connections and HTTP requests by them. It does no I/O:
// the control plane checks rules with it, and nodes decide with it.
package netpolicy

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/idna"
)

// MaxName is the length of the longest DNS name, without its last dot.
const MaxName = 253

// Underscores and "--" are against the rules for host names, and are in use all the same.
var lookup = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

// Name returns the one form of a host's name: lower-case ASCII, without a last dot.
func Name(text string) (string, error) {
	if len(text) > 4*MaxName {
		return "", errors.New("a name has at most 253 characters")
	}
	name := strings.ToLower(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r > 127 }) {
		var err error
		if name, err = lookup.ToASCII(text); err != nil {
			return "", errors.New("it is no valid international name")
		}
	}
	if name = strings.TrimSuffix(name, "."); len(name) > MaxName {
		return "", errors.New("a name has at most 253 characters")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > 63 {
			return "", errors.New("each part of a name has 1 to 63 characters")
		}
		if i := strings.IndexFunc(last, notInName); i >= 0 {
			return "", fmt.Errorf("a name can't contain %q", last[i])
		}
	}
	// Some resolvers take 127.1 and 0x7f.1 for addresses.
	if digits, hex := strings.CutPrefix(last, "0x"); strings.Trim(digits, "0123456789") == "" || hex && strings.Trim(digits, "0123456789abcdef") == "" {
		return "", errors.New("it is neither a name nor an address of four numbers from 0 to 255")
	}
	return name, nil
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// below reports whether name is a subdomain of domain.
func below(name, domain string) bool {
	rest, ok := strings.CutSuffix(name, domain)
	return ok && strings.HasSuffix(rest, ".")
}
