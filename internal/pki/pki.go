// Package pki is the internal certificate authority by which the control plane and its nodes know each other.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

const (
	controlPlaneName = "control-plane.hutch.internal"
	lifetime         = 10 * 365 * 24 * time.Hour
	// backdate allows for a clock that is behind the issuer's.
	backdate = time.Hour
)

func nodeName(name string) string { return name + ".node.hutch.internal" }

// Identity is a key, its certificate and, last in the chain, the authority's.
type Identity struct {
	cert tls.Certificate
}

// NewAuthority makes a certificate authority.
func NewAuthority() (Identity, error) {
	return Identity{}.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Hutch internal CA"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	})
}

// IssueNode makes a node's identity. It can only serve, so one node can't command another.
func (ca Identity) IssueNode(name string) (Identity, error) {
	return ca.issue(leafTemplate(nodeName(name), x509.ExtKeyUsageServerAuth))
}

// IssueControlPlane makes a lasting identity of a replica. Those that Hutch runs have a Replica.
func (ca Identity) IssueControlPlane() (Identity, error) {
	return ca.issue(leafTemplate(controlPlaneName, x509.ExtKeyUsageClientAuth))
}

func leafTemplate(name string, usage x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}
}

// issue signs template with a new key's own signature if ca is zero.
func (ca Identity) issue(template *x509.Certificate) (Identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return Identity{}, err
	}
	if template.NotBefore = time.Now().Add(-backdate); template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(lifetime)
	}
	parent, signer := ca.cert.Leaf, ca.cert.PrivateKey
	if parent == nil {
		parent, signer = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	if err != nil {
		return Identity{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	chain := append([][]byte{der}, ca.cert.Certificate...)
	return Identity{tls.Certificate{Certificate: chain, PrivateKey: private, Leaf: leaf}}, err
}

// PEM returns the identity, private key included.
func (id Identity) PEM() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(id.cert.PrivateKey)
	if err != nil {
		return nil, err
	}
	out := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	for _, der := range id.cert.Certificate {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return out, nil
}

// Parse reads what PEM wrote.
func Parse(data []byte) (Identity, error) {
	cert, err := tls.X509KeyPair(data, data)
	if err != nil {
		return Identity{}, fmt.Errorf("not a private key with its certificates: %w", err)
	}
	if root, err := x509.ParseCertificate(cert.Certificate[len(cert.Certificate)-1]); err != nil || !root.IsCA {
		return Identity{}, errors.New("the last certificate is not the authority's")
	}
	return Identity{cert}, nil
}

func (id Identity) config() (*tls.Config, *x509.CertPool) {
	roots := x509.NewCertPool()
	if root, err := x509.ParseCertificate(id.cert.Certificate[len(id.cert.Certificate)-1]); err == nil {
		roots.AddCert(root)
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.cert}}, roots
}

// ServerConfig is a node's side: it admits the control plane alone.
func (id Identity) ServerConfig() *tls.Config {
	config, roots := id.config()
	config.ClientCAs, config.ClientAuth = roots, tls.RequireAndVerifyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return state.PeerCertificates[0].VerifyHostname(controlPlaneName)
	}
	return config
}

// ClientConfig is the control plane's side: it talks to the named node alone.
func (id Identity) ClientConfig(node string) *tls.Config {
	config, roots := id.config()
	config.RootCAs, config.ServerName = roots, nodeName(node)
	return config
}
