// Package certtest issues servers' certificates for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA signs for any name.
type CA struct {
	// PEM is its own certificate.
	PEM  string
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

// New returns one with a new key.
func New() *CA {
	ca := &CA{root: &x509.Certificate{
		Subject: pkix.Name{CommonName: "A test's CA"}, NotAfter: time.Now().AddDate(1, 0, 0), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	ca.key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ca.PEM = ca.sign(ca.root, ca.key)
	return ca
}

// Issue returns a chain of two and its key, in PEM. Its common name tells it from others for the same names.
func (ca *CA) Issue(commonName string, lasts time.Duration, names ...string) (chain, key string) {
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, NotAfter: time.Now().Add(lasts)}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalPKCS8PrivateKey(private)
	return ca.sign(leaf, private) + ca.PEM, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (ca *CA) sign(template *x509.Certificate, key *ecdsa.PrivateKey) string {
	template.NotBefore = time.Now().AddDate(-1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.root, key.Public(), ca.key)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
