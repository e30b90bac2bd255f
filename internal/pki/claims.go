package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Claims are what a node's certificate says.
type Claims struct {
	Name string
	// Enrolment tells the nodes apart that have had one name. It is empty in an older Hutch's certificates.
	Enrolment string
	// Generation counts the certificates of a node that joined, and is otherwise zero.
	Generation int64
	// These are for the node to show. Replicas go by the database.
	MaxTier, Address string
}

func (c Claims) template() *x509.Certificate {
	template := leafTemplate(nodeName(c.Name), x509.ExtKeyUsageServerAuth)
	values := url.Values{"enrolment": {c.Enrolment}, "generation": {strconv.FormatInt(c.Generation, 10)}, "max-tier": {c.MaxTier}, "address": {c.Address}}
	template.URIs = []*url.URL{{Scheme: "hutch", Opaque: "node", RawQuery: values.Encode()}}
	return template
}

// ClaimsOf reads a certificate that has been verified.
func ClaimsOf(cert *x509.Certificate) (c Claims) {
	c.Name = strings.TrimSuffix(cert.Subject.CommonName, nodeName(""))
	if len(cert.URIs) > 0 {
		values := cert.URIs[0].Query()
		c.Enrolment, c.MaxTier, c.Address = values.Get("enrolment"), values.Get("max-tier"), values.Get("address")
		c.Generation, _ = strconv.ParseInt(values.Get("generation"), 10, 64)
	}
	return c
}

// IssueEnrolled is IssueNode for one of the nodes that have had the name.
func (ca Identity) IssueEnrolled(name, enrolment string) (Identity, error) {
	return ca.issue(Claims{Name: name, Enrolment: enrolment}.template())
}

// Chain is certificates in DER: a leaf, and then the authority's.
type Chain [][]byte

// Certify signs a key that a node has made.
func (ca Identity) Certify(key ed25519.PublicKey, c Claims, expires time.Time) (Chain, error) {
	template := c.template()
	template.NotBefore, template.NotAfter = time.Now().Add(-backdate), expires
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert.Leaf, key, ca.cert.PrivateKey)
	return append(Chain{der}, ca.cert.Certificate...), err
}

// Fingerprint names an authority.
type Fingerprint [sha256.Size]byte

// Authority returns that of id's.
func (id Identity) Authority() Fingerprint {
	return sha256.Sum256(id.cert.Certificate[len(id.cert.Certificate)-1])
}

// VerifyNode returns the leaf if the authority gave it to a node, however long ago.
func (chain Chain) VerifyNode(authority Fingerprint) (*x509.Certificate, error) {
	if len(chain) != 2 || sha256.Sum256(chain[1]) != authority {
		return nil, errors.New("the certificate is not from this installation's authority")
	}
	leaf, leafErr := x509.ParseCertificate(chain[0])
	root, err := x509.ParseCertificate(chain[1])
	if err := errors.Join(leafErr, err); err != nil {
		return nil, err
	}
	// The later start, as the two may have been made by different clocks.
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), DNSName: nodeName(ClaimsOf(leaf).Name), CurrentTime: leaf.NotBefore}
	if options.Roots.AddCert(root); root.NotBefore.After(leaf.NotBefore) {
		options.CurrentTime = root.NotBefore
	}
	if _, err := leaf.Verify(options); err != nil {
		return nil, fmt.Errorf("the certificate is not a node's: %w", err)
	}
	return leaf, nil
}

// Assemble makes an identity of a node's own key and the chain that the authority has answered with.
func Assemble(key ed25519.PrivateKey, chain Chain, authority Fingerprint) (Identity, error) {
	leaf, err := chain.VerifyNode(authority)
	if err != nil {
		return Identity{}, err
	} else if !key.Public().(ed25519.PublicKey).Equal(leaf.PublicKey) {
		return Identity{}, errors.New("the certificate is for another key")
	}
	return Identity{tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}}, nil
}

// Claims returns those of a node's identity.
func (id Identity) Claims() Claims { return ClaimsOf(id.cert.Leaf) }

// Certificate returns the identity as TLS takes it.
func (id Identity) Certificate() *tls.Certificate { return &id.cert }
