package pki

import (
	"crypto/tls"
	"crypto/x509"
	"sync"
	"time"
)

// Replica is the control plane's identity, which it issues itself anew, with a new key, once half of its life is over.
type Replica struct {
	ca       Identity
	lifetime time.Duration

	mu      sync.Mutex
	current Identity
}

// Replica returns one whose certificates last that long.
func (ca Identity) Replica(lifetime time.Duration) *Replica {
	return &Replica{ca: ca, lifetime: lifetime}
}

// ClientConfig talks to the named node alone.
func (r *Replica) ClientConfig(node string) *tls.Config {
	config := r.ca.ClientConfig(node)
	config.Certificates, config.GetClientCertificate = nil, r.certificate
	return config
}

func (r *Replica) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if leaf := r.current.cert.Leaf; leaf == nil || time.Until(leaf.NotAfter) < r.lifetime/2 {
		template := leafTemplate(controlPlaneName, x509.ExtKeyUsageClientAuth)
		template.NotAfter = time.Now().Add(r.lifetime)
		fresh, err := r.ca.issue(template)
		if err != nil {
			return nil, err
		}
		r.current = fresh
	}
	return new(r.current.cert), nil
}
