package controlplane

import (
	"context"
	"time"
)

// sealEvery keeps a committed record's wait for its place in the chain well under a second.
const sealEvery = 200 * time.Millisecond

// runAudit seals and prunes until ctx ends.
func (p *Plane) runAudit(ctx context.Context) {
	p.every(ctx, sealEvery, "seal audit records", func() error {
		for {
			if more, err := p.trail.Seal(ctx); !more {
				return err
			}
		}
	})
}
