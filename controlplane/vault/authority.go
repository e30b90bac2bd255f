package vault

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"time"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	rootLife   = 30 * 365 * 24 * time.Hour
	issuerLife = 24 * time.Hour
)

// authority is an org's CA, which only its own sandboxes trust.
type authority struct {
	certificate *x509.Certificate
	key         func() crypto.PrivateKey
}

// sign makes a key, and a CA's certificate for it. Without a parent, that is a root.
func sign(template *x509.Certificate, parent *authority) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent = &authority{template, func() crypto.PrivateKey { return private }}
	}
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	certificate, err = x509.CreateCertificate(rand.Reader, template, parent.certificate, private.Public(), parent.key())
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return certificate, key, errors.Join(err, keyErr)
}

func newAuthority(orgID string) (certificate, key []byte, err error) {
	// From long ago, as is all below it: a sandbox's clock may be far behind.
	return sign(&x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Hutch"}, CommonName: "Hutch org " + orgID},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(rootLife), MaxPathLen: 1,
	}, nil)
}

func parseAuthority(certificate, key []byte) (*authority, error) {
	parsed, certificateErr := x509.ParseCertificate(certificate)
	private, keyErr := x509.ParsePKCS8PrivateKey(key)
	return &authority{parsed, func() crypto.PrivateKey { return private }}, errors.Join(certificateErr, keyErr)
}

// Issue returns a short-lived CA that can sign only for the domains and the names below them. A node needs that, and
// not finished certificates, as *.example.com stands for names that nobody can list.
func (o *Org) Issue(domains []string) (*nodev1.Issuer, error) {
	if len(domains) == 0 {
		return nil, errors.New("an issuer without domains could sign for any")
	}
	root := o.authority.certificate
	certificate, key, err := sign(&x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Hutch"}, CommonName: "Hutch egress"},
		NotBefore: root.NotBefore, NotAfter: time.Now().Add(issuerLife), MaxPathLenZero: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, PermittedDNSDomainsCritical: true, PermittedDNSDomains: domains,
		ExcludedIPRanges: []*net.IPNet{{IP: make(net.IP, 4), Mask: make(net.IPMask, 4)}, {IP: net.IPv6zero, Mask: make(net.IPMask, 16)}},
	}, o.authority)
	return &nodev1.Issuer{Root: root.Raw, Certificate: certificate, Key: key}, err
}
