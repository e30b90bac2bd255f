package billing

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/billing/db"
	"hutch.dev/hutch/internal/ids"
)

// Restored mends books that are as they were at takenAt, while Stripe has gone on. All that Stripe has is read anew. Usage that was
// waiting may have been sent since, under an identifier that is lost. So it counts as sent, and the reconciliation shows if it wasn't.
// Its sum is returned.
func (s *Service) Restored(ctx context.Context, tx pgx.Tx, takenAt time.Time) (doubtful int64, _ error) {
	rows, _ := tx.Query(ctx, `SELECT org_id FROM billing_accounts WHERE customer <> '' ORDER BY org_id`)
	orgs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; err == nil && i < len(orgs); i++ {
		err = s.changeIn(ctx, tx, orgs[i], func(a *account) error {
			a.Heard, a.ReconciledAt, a.Turn, a.TurnUntil = a.Heard+1, time.Time{}, "", time.Time{}
			cents := a.waiting() / cent
			if a.Meter == "" || cents == 0 {
				return nil
			}
			a.meter(cents * cent)
			doubtful += cents * cent
			return a.q.InsertSentEvent(ctx, db.InsertSentEventParams{
				ID: "hutch-restored-" + ids.New(), OrgID: a.OrgID, Subscription: a.Subscription, Meter: a.Meter, At: takenAt, Cents: cents,
			})
		})
	}
	return doubtful, err
}
