// Package outbound is Hutch's way out of its host. It resolves names, keeps tenants from addresses that are not
// theirs to reach, and goes through the operator's proxy.
package outbound

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Config is what the operator says about the network around Hutch. The zero value is the host's own settings.
type Config struct {
	// Proxy is the URL of a CONNECT proxy, and NoProxy its exceptions, as in NO_PROXY.
	Proxy, NoProxy string
	// ProxyResolves gives the proxy names, and not the addresses that were judged here.
	ProxyResolves bool
	// Resolvers are IP[:PORT].
	Resolvers []string
	// CAFiles hold certificates to trust besides the host's.
	CAFiles []string
	// GrantsCoverNodes lets a granted range open the nodes' addresses in it. Otherwise each must be granted alone.
	GrantsCoverNodes bool
	// StoreTLS is the oldest version that the store's S3 server may speak.
	StoreTLS uint16
}

// Network dials for the whole process.
type Network struct {
	config Config
	// Roots verify servers, and ExtraCAs are those of them that the operator added, as PEM.
	Roots    func() *x509.CertPool
	ExtraCAs string

	proxy    *url.URL
	proxyFor func(*url.URL) (*url.URL, error)
	resolver *resolver

	mu         sync.Mutex
	own, fleet []netip.Addr
	ownRead    time.Time
}

// New checks config.
func New(config Config) (_ *Network, err error) {
	n := &Network{config: config}
	if n.resolver, err = newResolver(config.Resolvers); err != nil {
		return nil, err
	}
	if config.Proxy = strings.TrimSpace(config.Proxy); config.Proxy != "" {
		// The error would quote the password.
		if n.proxy, err = url.Parse(config.Proxy); err != nil || n.proxy.Scheme != "http" || n.proxy.Port() == "" {
			return nil, errors.New("the upstream proxy is written http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT")
		}
		n.proxyFor = (&httpproxy.Config{HTTPSProxy: config.Proxy, NoProxy: config.NoProxy}).ProxyFunc()
	}
	for _, path := range config.CAFiles {
		certificates, err := readCertificates(path)
		if err != nil {
			return nil, err
		}
		n.ExtraCAs += certificates
	}
	n.Roots = sync.OnceValue(func() *x509.CertPool {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(n.ExtraCAs))
		return roots
	})
	return n, nil
}

// readCertificates returns a file's certificates, and nothing else of it: they go to sandboxes, and it may hold a key.
func readCertificates(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("an extra CA: %w", err)
	}
	var all, lines []byte
	if _, err := x509.ParseCertificate(data); err == nil {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data})), nil
	}
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }) {
		lines = append(append(lines, strings.TrimSpace(line)...), '\n')
	}
	found := 0
	for block, rest := pem.Decode(lines); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			all, found = append(all, pem.EncodeToMemory(block)...), found+1
		}
	}
	if found == 0 || found != strings.Count(string(lines), "-----BEGIN CERTIFICATE") {
		return "", fmt.Errorf("%s has no certificate in PEM or DER, or a damaged one", path)
	}
	return string(all), nil
}

// proxied reports whether connections to a host go through the proxy.
func (n *Network) proxied(host string, port uint16) bool {
	if n.proxy == nil {
		return false
	}
	proxy, _ := n.proxyFor(&url.URL{Scheme: "https", Host: net.JoinHostPort(host, fmt.Sprint(port))})
	return proxy != nil
}

// StoreTLS returns the Config's.
func (n *Network) StoreTLS() uint16 { return max(tls.VersionTLS12, n.config.StoreTLS) }

// Env returns the variables that send another program through the proxy.
func (n *Network) Env() []string {
	if n.proxy == nil {
		return nil
	}
	return []string{"http_proxy=" + n.proxy.String(), "https_proxy=" + n.proxy.String(), "no_proxy=" + n.config.NoProxy}
}
