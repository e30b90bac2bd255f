// Package certfiles serves certificates from files, and follows their changes.
package certfiles

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Pair names a chain's file and its key's, which may be the same.
type Pair struct{ Certificate, Key string }

// Set is the certificates of one server.
type Set struct {
	pairs []*loaded
	names []string
	log   *slog.Logger
}

type loaded struct {
	Pair
	current atomic.Pointer[tls.Certificate]
	// digest is that of current's files, and refusal the last reason why others were not taken.
	digest  [sha256.Size]byte
	refusal string
}

// Load reads at least one pair. It warns of those among names, which may be wildcards, that none covers.
// The first name is taken to be meant by a client that gives none.
func Load(pairs []Pair, names []string, log *slog.Logger) (*Set, error) {
	s := &Set{names: names, log: log}
	for _, pair := range pairs {
		l := &loaded{Pair: pair}
		if _, err := l.load(); err != nil {
			return nil, err
		}
		s.pairs = append(s.pairs, l)
	}
	s.warn()
	return s, nil
}

func (l *loaded) load() (changed bool, err error) {
	certificate, key, err := l.read()
	digest := sha256.Sum256(slices.Concat(certificate, key))
	if err != nil || digest == l.digest {
		return false, err
	}
	parsed, err := l.parse(certificate, key)
	if err != nil {
		return false, err
	}
	l.current.Store(parsed)
	l.digest = digest
	return true, nil
}

// Reload takes each pair that has changed and is whole. It compares contents, as times and inodes miss some swaps of
// symlinks. Calls must not overlap.
func (s *Set) Reload() {
	var news bool
	for _, l := range s.pairs {
		changed, err := l.load()
		if err != nil {
			if l.refusal != err.Error() {
				s.log.Warn("the earlier certificate stays in use", "error", err)
			}
			l.refusal = err.Error()
			continue
		}
		if l.refusal = ""; changed {
			s.log.Info("a new certificate is in use", "file", l.Certificate, "expires", l.current.Load().Leaf.NotAfter)
			news = true
		}
	}
	if news {
		s.warn()
	}
}

func (s *Set) warn() {
	for _, l := range s.pairs {
		if leaf := l.current.Load().Leaf; !valid(l.current.Load()) {
			s.log.Warn("a certificate is not valid now, so clients will refuse it", "file", l.Certificate, "from", leaf.NotBefore, "until", leaf.NotAfter)
		}
	}
	for _, name := range s.names {
		if !slices.ContainsFunc(s.pairs, func(l *loaded) bool { return covers(l.current.Load(), name) }) {
			s.log.Warn("no certificate covers a name, so clients will refuse it", "name", name)
		}
	}
}

func valid(c *tls.Certificate) bool {
	return time.Now().After(c.Leaf.NotBefore) && time.Now().Before(c.Leaf.NotAfter)
}

func covers(c *tls.Certificate, name string) bool {
	if strings.HasPrefix(name, "*.") {
		return slices.ContainsFunc(c.Leaf.DNSNames, func(own string) bool { return strings.EqualFold(own, name) })
	}
	return c.Leaf.VerifyHostname(name) == nil
}

// Get returns the first that suits the client. Failing that it returns the nearest, so that the client can say what is wrong with it.
func (s *Set) Get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var nearest *tls.Certificate
	for _, l := range s.pairs {
		if c := l.current.Load(); covers(c, cmp.Or(hello.ServerName, s.names[0])) {
			if valid(c) && hello.SupportsCertificate(c) == nil {
				return c, nil
			}
			nearest = cmp.Or(nearest, c)
		}
	}
	return cmp.Or(nearest, s.pairs[0].current.Load()), nil
}

// Newest returns the one that covers a name for longest, or nil.
func (s *Set) Newest(name string) (newest *x509.Certificate) {
	for _, l := range s.pairs {
		if c := l.current.Load(); covers(c, name) && (newest == nil || c.Leaf.NotAfter.After(newest.NotAfter)) {
			newest = c.Leaf
		}
	}
	return newest
}
