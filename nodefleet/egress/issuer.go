package egress

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"sync"
	"time"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// renewBefore is how long before its end an issuer is asked for again.
	renewBefore = 12 * time.Hour
	maxLeaves   = 64
)

// issuer makes the certificates that a sandbox is shown when its TLS is opened.
type issuer struct {
	rootPEM     string
	certificate *x509.Certificate
	key         crypto.PrivateKey

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

func parseIssuer(message *nodev1.Issuer) (*issuer, error) {
	certificate, certificateErr := x509.ParseCertificate(message.Certificate)
	key, keyErr := x509.ParsePKCS8PrivateKey(message.Key)
	return &issuer{
		rootPEM:     string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: message.Root})),
		certificate: certificate, key: key, leaves: map[string]*tls.Certificate{},
	}, errors.Join(certificateErr, keyErr)
}

func (i *issuer) due() bool { return i != nil && time.Until(i.certificate.NotAfter) < renewBefore }

// leaf is valid for as long as the issuer, which starts long ago: a sandbox's clock may be behind.
func (i *issuer) leaf(name string) (*tls.Certificate, error) {
	if i == nil {
		return nil, errors.New("the bundle has no issuer")
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if leaf := i.leaves[name]; leaf != nil {
		return leaf, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames: []string{name}, NotBefore: i.certificate.NotBefore, NotAfter: i.certificate.NotAfter, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		Subject: pkix.Name{Organization: []string{"Hutch"}},
	}, i.certificate, key.Public(), i.key)
	if err != nil {
		return nil, err
	}
	if len(i.leaves) >= maxLeaves {
		clear(i.leaves)
	}
	i.leaves[name] = &tls.Certificate{Certificate: [][]byte{der, i.certificate.Raw}, PrivateKey: key}
	return i.leaves[name], nil
}
