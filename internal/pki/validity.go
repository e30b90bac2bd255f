package pki

import "time"

// Validity returns when the identity's certificate expires, and how long it lasts in all.
func (id Identity) Validity() (expiry time.Time, lasts time.Duration) {
	return id.cert.Leaf.NotAfter, id.cert.Leaf.NotAfter.Sub(id.cert.Leaf.NotBefore)
}
