package https

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"

	. "hutch.dev/hutch/e2e/harness"
)

// pebble is Let's Encrypt's CA for tests. It really checks each challenge.
type pebble struct {
	directory, caFile string
	zones             *zones
	roots             *x509.CertPool
	accounts, orders  atomic.Int32
	// gate holds orders back while it is locked.
	gate sync.RWMutex
}

// newPebble looks for challenges at the ports of two addresses. Its certificates last so many seconds, or for 0 months.
func newPebble(t *testing.T, z *zones, plain, secure string, seconds uint64) *pebble {
	port := func(address string) int { return int(netip.MustParseAddrPort(address).Port()) }
	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	signer := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: seconds}})
	front := wfe.New(quiet, store, va.New(quiet, port(plain), port(secure), true, z.address, store), signer, []string{"ca.test"}, true, false, 0, 0)
	p, handler := &pebble{zones: z, roots: x509.NewCertPool()}, front.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sign-me-up":
			p.accounts.Add(1)
		case "/order-plz":
			p.orders.Add(1)
			p.gate.RLock()
			defer p.gate.RUnlock()
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.roots.AddCert(signer.GetRootCert(0).Cert)
	p.directory = server.URL + wfe.DirectoryPath
	p.caFile = writeFile(t, newPath(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return p
}

func (p *pebble) flags(host string, more ...string) []string {
	return append([]string{"--acme", p.directory, "--extra-ca", p.caFile, "--resolver", p.zones.address, "--public-url", "https://" + host}, more...)
}

// await returns the first certificate of Pebble's that a replica shows for a name.
func (p *pebble) await(t *testing.T, address, name string) (leaf *x509.Certificate) {
	t.Helper()
	Eventually(t, address+" has a certificate for "+name, func() bool {
		leaf = shown(address, name, p.roots)
		return leaf != nil
	})
	return leaf
}
