package controlplane

import (
	"cmp"
	"context"
	"sync"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
)

const (
	renewalsAtOnce = 64
	// renewalRetry is how soon a node that was away for longer than its certificate lasted is back in use.
	renewalRetry = 3 * time.Second
)

func (c Config) certificateLifetime() time.Duration {
	return cmp.Or(c.CertificateLifetime, limits.DefaultCertificate)
}

// runRenewals gives each node that has joined a new certificate once half of the last one's life is over.
func (p *Plane) runRenewals(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		p.every(ctx, time.Hour, "drop old join tokens", func() error { return p.queries.DropOldJoinTokens(ctx, limits.JoinTokenRecord.Seconds()) })
	})
	// failing has the nodes whose last renewal here has failed, so that one that is off is logged once.
	var failing sync.Map
	slots, retry := make(chan struct{}, renewalsAtOnce), min(renewalRetry, p.config.certificateLifetime()/8)
	p.every(ctx, tick, "renew nodes' certificates", func() error {
		due, err := p.queries.TakeRenewals(ctx, db.TakeRenewalsParams{Seconds: retry.Seconds(), Most: int32(cap(slots) - len(slots))})
		for _, node := range due {
			slots <- struct{}{}
			group.Go(func() {
				defer func() { <-slots }()
				if err := p.renewCertificate(ctx, node); err == nil || ctx.Err() != nil {
					failing.Delete(node.Name)
				} else if _, again := failing.LoadOrStore(node.Name, nil); !again {
					p.config.Log.Warn("can't renew a node's certificate", "node", node.Name, "address", node.Address, "error", err)
				}
			})
		}
		return err
	})
}

// renewCertificate tells the database last. If it dies before, the node has a later certificate than that knows of, which is renewed as well.
func (p *Plane) renewCertificate(ctx context.Context, node db.TakeRenewalsRow) error {
	lifetime := p.config.certificateLifetime()
	expires := time.Now().Add(lifetime).Truncate(time.Second)
	has := pki.Claims{Name: node.Name, Enrolment: node.Enrolment, Generation: node.Generation, MaxTier: node.MaxTier, Address: node.Address}
	generation, err := p.fleet.Renew(ctx, p.config.Keys.Authority, has, !node.AddressFixed, expires)
	if err != nil {
		return err
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	return p.inTransaction(ctx, func(q *db.Queries) error {
		err := q.ConfirmRenewal(ctx, db.ConfirmRenewalParams{
			Name: node.Name, Enrolment: node.Enrolment, Generation: generation, ExpiresAt: expires, Address: node.Address, MaxTier: node.MaxTier,
			Seconds: (time.Until(expires) - lifetime/2).Seconds(),
		})
		return cmp.Or(err, recordEvent(ctx, q, p.starterOrg, "node.renew", details{"name": node.Name, "generation": generation, "expires_at": expires.UTC()}))
	})
}
