package server

import (
	"context"
	"crypto/x509"
	"time"

	"hutch.dev/hutch/internal/metrics"
)

// doorCertificates shows when those expire that clients get. Lacking one is no reason to be unready, as ACME has to reach the replica for the first.
type doorCertificates struct {
	*tlsFlags
	// find returns nil if there is none for the name.
	find func(name string) *x509.Certificate
}

func (doorCertificates) Unready(context.Context) []string { return nil }

func (d doorCertificates) Measure(s metrics.Sheet) {
	names := map[string]string{"console": d.home.Hostname()}
	if d.previews != nil {
		names["previews"] = "*." + d.previews.Hostname()
	}
	for which, name := range names {
		if leaf := d.find(name); leaf != nil {
			s.Certificate(which, leaf.NotAfter, leaf.NotAfter.Sub(leaf.NotBefore))
		} else {
			s.Certificate(which, time.Time{}, 0)
		}
	}
}
