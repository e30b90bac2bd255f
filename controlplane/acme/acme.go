// Package acme gets and renews the installation's certificates, with certmagic. All that it keeps is in PostgreSQL,
// so replicas share one account and each certificate, and any of them answers a challenge.
//
// Previews share one wildcard. A certificate for each would publish their labels, and let a tenant use up the CA's rate limit.
package acme

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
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
func (m *Manager) Run(ctx context.Context) error {
	defer m.cache.Stop()
	report := func(what string, err error) {
		if err != nil && ctx.Err() == nil {
			m.of.Log.Warn("ACME could not "+what, "error", err)
		}
	}
	defer pulse.Every(lease/3, func() { report("renew its locks", m.storage.renew(ctx)) })()
	err := m.console.ManageAsync(ctx, []string{m.config.Host})
	if err == nil && m.config.PreviewDomain != "" {
		err = m.previews.ManageAsync(ctx, []string{"*." + m.config.PreviewDomain})
	}
	for err == nil && ctx.Err() == nil {
		report("delete expired certificates", certmagic.CleanStorage(ctx, m.storage, certmagic.CleanStorageOptions{
			Logger: m.console.Logger, ExpiredCerts: true, ExpiredCertGracePeriod: 24 * time.Hour,
		}))
		select {
		case <-time.After(24 * time.Hour):
		case <-ctx.Done():
		}
	}
	// Orders end in the background, perhaps after the database is closed.
	_ = m.storage.release(ctx, m.storage.names()...)
	return err
}
