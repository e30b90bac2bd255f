package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
)

// reseal moves all that is sealed under a former generation to the active one, and says how much that was.
// It can be interrupted and repeated, beside any replica.
func (p *Plane) reseal(ctx context.Context) (moved SealedUnder, err error) {
	if moved, err = p.resealOwn(ctx, true); err != nil {
		return moved, err
	} else if moved.OrgKeys, err = p.vault.Move(ctx, p.config.Keys.Former(), p.config.Keys.Active()); err != nil {
		return moved, err
	}
	moved.AuditChains, err = p.trail.Renew(ctx)
	return moved, err
}

// resealOwn counts, and with move also moves, what belongs to no org. Only opening such a value tells its generation.
func (p *Plane) resealOwn(ctx context.Context, move bool) (found SealedUnder, _ error) {
	former, active := p.config.Keys.Former(), vault.OfGeneration(p.config.Keys.Active())
	visit := func(count *int, label string, sealed []byte, store func([]byte) error) error {
		for _, g := range former {
			plain, err := vault.OfGeneration(g).Unwrap(ctx, label, sealed)
			if err != nil {
				continue
			} else if *count++; !move {
				break
			} else if sealed, err = active.Wrap(ctx, label, plain); err != nil {
				return err
			}
			return store(sealed)
		}
		return nil
	}
	for after, more := "", true; more; {
		rows, err := p.queries.ListTwoStepKeys(ctx, after)
		for i := 0; err == nil && i < len(rows); i++ {
			after = rows[i].ID
			err = visit(&found.TwoStepKeys, twoStepLabel(after), rows[i].TwoStepKey, func(sealed []byte) error {
				return p.queries.MoveTwoStepKey(ctx, db.MoveTwoStepKeyParams{ID: after, Former: rows[i].TwoStepKey, Sealed: sealed})
			})
		}
		if more = len(rows) > 0; err != nil {
			return found, err
		}
	}
	for after, more := "", true; more; {
		rows, err := p.queries.ListSealedACMEFiles(ctx, after)
		for i := 0; err == nil && i < len(rows); i++ {
			after = rows[i].Path
			err = visit(&found.ACMEFiles, acme.Label(after), rows[i].Sealed, func(sealed []byte) error {
				return p.queries.MoveACMEFile(ctx, db.MoveACMEFileParams{Path: after, Former: rows[i].Sealed, Sealed: sealed})
			})
		}
		if more = len(rows) > 0; err != nil {
			return found, err
		}
	}
	return found, nil
}
