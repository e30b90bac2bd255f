// Package acme gets and renews the installation's certificates, with certmagic. All that it keeps is in PostgreSQL,
// so replicas share one account and each certificate, and any of them answers a challenge.
//
// Previews share one wildcard. A certificate for each would publish their labels, and let a tenant use up the CA's rate limit.
package acme

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/pulse"
)

// Protocol is what a CA asks for in the handshake of a TLS-ALPN-01 challenge.
const Protocol = acmez.ACMETLS1Protocol

// Config says which certificates to get, and where.
type Config struct {
	// Directory is the CA's. It has no default.
	Directory, Email string
	// Host is the console's. PreviewDomain may be empty, and otherwise needs DNS.
	Host, PreviewDomain string
	DNS                 DNS
	// TLS is where this replica serves Get, and HTTP, which may be nil, where it serves Challenges.
	TLS, HTTP *net.TCPAddr
	// CheckEvery is how often it looks for what is due for renewal. Zero is ten minutes.
	CheckEvery time.Duration
}

// Installation is what the control plane supplies.
type Installation struct {
	Queries *db.Queries
	Sealer  vault.Wrapper
	Network *outbound.Network
	Log     *slog.Logger
}

// Manager is one replica's part.
type Manager struct {
	config  Config
	of      Installation
	storage *storage
	cache   *certmagic.Cache
	// console and previews differ in their challenges.
	console, previews *certmagic.Config
	challenges        *certmagic.ACMEIssuer
}

// New returns a manager that has no certificate until Run, which must follow, has got them.
func New(config Config, of Installation) (*Manager, error) {
	if config.Directory == "" { // certmagic would take a public CA's.
		return nil, errors.New("ACME needs a CA's directory")
	}
	m := &Manager{config: config, of: of, storage: &storage{newLocks(of.Queries), of.Queries, of.Sealer}}
	logger := newLogger(of.Log)
	m.cache = certmagic.NewCache(certmagic.CacheOptions{
		Logger: logger, RenewCheckInterval: config.CheckEvery,
		GetConfigForCert: func(c certmagic.Certificate) (*certmagic.Config, error) {
			if slices.Contains(c.Names, config.Host) {
				return m.console, nil
			}
			return m.previews, nil
		},
	})
	shared := certmagic.Config{
		Storage: m.storage, Logger: logger, Issuers: []certmagic.Issuer{}, DefaultServerName: config.Host, OnEvent: m.note,
		// Its requests would pass the operator's resolver and CAs by.
		OCSP: certmagic.OCSPConfig{DisableStapling: true},
	}
	m.console, m.previews = certmagic.New(m.cache, shared), certmagic.New(m.cache, shared)
	m.challenges = m.issuer(m.console, nil)
	if config.DNS != nil {
		solver := &certmagic.DNS01Solver{DNSManager: certmagic.DNSManager{DNSProvider: provider{config.DNS}, Resolvers: of.Network.Resolvers(), Logger: logger}}
		m.console.Issuers = []certmagic.Issuer{m.issuer(m.console, solver)}
		m.previews.Issuers = []certmagic.Issuer{m.issuer(m.previews, solver)}
	}
	// The console's zone may be one that DNS can't change.
	m.console.Issuers = append(m.console.Issuers, m.challenges)
	return m, nil
}

func (m *Manager) issuer(config *certmagic.Config, dns acmez.Solver) *certmagic.ACMEIssuer {
	c, network := m.config, m.of.Network
	// Told of the ports that are open already, certmagic opens none.
	template := certmagic.ACMEIssuer{
		CA: c.Directory, Email: c.Email, Agreed: true, Logger: config.Logger, DNS01Solver: dns,
		ListenHost: c.TLS.IP.String(), AltTLSALPNPort: c.TLS.Port, DisableHTTPChallenge: c.HTTP == nil,
		TrustedRoots: network.Roots(), HTTPProxy: network.Proxy,
	}
	if c.HTTP != nil {
		template.AltHTTPPort = c.HTTP.Port
	}
	if resolvers := network.Resolvers(); len(resolvers) > 0 {
		template.Resolver = resolvers[0]
	}
	return certmagic.NewACMEIssuer(config, template)
}

func (m *Manager) note(_ context.Context, event string, data map[string]any) error {
	if event == "cert_obtained" {
		m.of.Log.Info("ACME: a certificate was issued", "name", data["identifier"], "renewal", data["renewal"])
	}
	return nil
}

// Get returns a handshake's certificate, or the answer to a challenge. It never orders one.
func (m *Manager) Get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return m.console.GetCertificate(hello) // The cache has the wildcard too.
}

// Challenges answers those of HTTP-01, and passes other requests on.
func (m *Manager) Challenges(others http.Handler) http.Handler {
	return m.challenges.HTTPChallengeHandler(others)
}

// Run gets the certificates, keeps them renewed and deletes what has expired, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	defer m.cache.Stop()
	defer pulse.Every(lease/3, func() { m.report(ctx, "renew its locks", m.storage.renew(ctx)) })()
	var getting sync.WaitGroup
	getting.Go(func() { m.get(ctx, m.console, m.config.Host) })
	if m.config.PreviewDomain != "" {
		getting.Go(func() { m.get(ctx, m.previews, "*."+m.config.PreviewDomain) })
	}
	for going := true; going; going = sleep(ctx, 24*time.Hour) {
		m.report(ctx, "delete expired certificates", certmagic.CleanStorage(ctx, m.storage, certmagic.CleanStorageOptions{
			Logger: m.console.Logger, ExpiredCerts: true, ExpiredCertGracePeriod: 24 * time.Hour,
		}))
	}
	getting.Wait()
	// Renewals end in the background, perhaps after the database is closed.
	_ = m.storage.release(ctx, m.storage.names()...)
}

// get puts a name's certificate in the cache, which renews it from then on. ManageAsync would give up for good at one error of the database's.
func (m *Manager) get(ctx context.Context, config *certmagic.Config, name string) {
	for pause := time.Second; ; pause = min(2*pause, 10*time.Minute) {
		err := config.ObtainCertAsync(ctx, name) // It orders only what isn't stored, and has its own pauses for the CA's refusals.
		if err == nil {
			_, err = config.CacheManagedCertificate(ctx, name)
		}
		if err == nil {
			m.report(ctx, "renew what is due", m.cache.RenewManagedCertificates(ctx))
			return
		}
		if m.report(ctx, "get a certificate for "+name, err); !sleep(ctx, pause) {
			return
		}
	}
}

func (m *Manager) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		m.of.Log.Warn("ACME could not "+what, "error", err)
	}
}

// sleep reports whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Newest returns the certificate that it has for a name, or nil.
func (m *Manager) Newest(name string) (newest *x509.Certificate) {
	for _, c := range m.cache.AllMatchingCertificates(name) {
		if newest == nil || c.Leaf.NotAfter.After(newest.NotAfter) {
			newest = c.Leaf
		}
	}
	return newest
}
