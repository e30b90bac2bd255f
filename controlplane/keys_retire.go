package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
)

// namedCredentials bounds those that one record, or one mail, names.
const namedCredentials = 100

// Retirement is what RetireKeys has done.
type Retirement struct {
	// Generations is empty if only the file was left to change.
	Generations []int       `json:"generations"`
	Ended       EndingUnder `json:"ended"`
	// Kept is a copy of the key file as it was.
	Kept string `json:"kept"`
}

// RetireKeys has every generation before the active one refused from now on, and takes them out of the key file.
// It first moves what is sealed under them, and fails while any of that is left. It can be repeated.
func (p *Plane) RetireKeys(ctx context.Context, patience time.Duration) (done Retirement, err error) {
	keys := p.config.Keys
	err = p.changingKeys(ctx, func(who Actor) (err error) {
		if len(keys.Former()) > 0 {
			if done, err = p.retireFormer(ctx, who, patience); err != nil {
				return err
			}
		}
		if done.Kept, err = keys.Prune(); err != nil {
			return fmt.Errorf("the former keys are retired, and still in %s: run this again where that can be written: %w", keys.Path(), err)
		} else if done.Kept == "" {
			return errors.New("there is no former generation to retire: `hutch admin rotate-keys` comes first")
		}
		return nil
	})
	return done, err
}

func (p *Plane) retireFormer(ctx context.Context, who Actor, patience time.Duration) (done Retirement, _ error) {
	if names, err := p.awaitReplicas(ctx, patience, p.usesActive); err != nil {
		return done, err
	} else if names != "" {
		return done, fmt.Errorf("nothing is retired, as these replicas still use a former generation: %s", names)
	} else if _, err := p.reseal(ctx); err != nil {
		return done, fmt.Errorf("nothing is retired, as sealed data still needs a former generation: %w", err)
	}
	s, err := p.KeyStatus(ctx)
	if err != nil {
		return done, err
	} else if s.Sealed != (SealedUnder{}) {
		return done, errors.New("nothing is retired, as sealed data still needs a former generation: something still writes under it, so see `hutch admin key-status`")
	}
	done = Retirement{Generations: s.Former, Ended: s.Ending}
	return done, p.perform(ctx, who, action{
		name: "keys.retire", needs: SecretsManage, ofOrg: true,
		inputs: details{"generations": s.Former, "credentials": len(s.Ending.Credentials), "sessions": s.Ending.Sessions, "recovery_codes": s.Ending.RecoveryCodes},
		transact: func(ctx context.Context, q *db.Queries) (err error) {
			if done.Ended.Credentials, err = p.unmovedCredentials(ctx, q); err != nil {
				return err
			} else if err := revokeUnmoved(ctx, q, done.Ended.Credentials); err != nil {
				return err
			} else if err := q.DropUnder(ctx, tagsOf(p.config.Keys.Former())); err != nil {
				return err
			}
			return q.RetireGenerations(ctx, int32(s.Active))
		},
		act: func(ctx context.Context, _ details) error {
			if err := p.reloadKeys(ctx); err != nil {
				return err
			}
			// So that when this returns, the old keys are refused.
			_, err := p.awaitReplicas(ctx, patience, func(r KeyReplica) bool { return !r.AcceptsRetired })
			return err
		},
	})
}

// revokeUnmoved shows their orgs, in lists, in the trail and by mail, that these no longer work. They are in the order of their orgs.
func revokeUnmoved(ctx context.Context, q *db.Queries, all []UnmovedCredential) error {
	for len(all) > 0 {
		orgID, count := all[0].OrgID, len(all)
		if i := slices.IndexFunc(all, func(c UnmovedCredential) bool { return c.OrgID != orgID }); i >= 0 {
			count = i
		}
		var ids, lines []string
		for _, c := range all[:count] {
			if ids = append(ids, c.ID); c.Kind != kindSetup && len(lines) < namedCredentials {
				lines = append(lines, fmt.Sprintf("The %s %q of %s, in the project %s", c.Kind, c.Name, c.Email, c.Project))
			}
		}
		all = all[count:]
		if err := q.RevokeCredentials(ctx, ids); err != nil {
			return err
		} else if err := recordEvent(ctx, q, orgID, "keys.credentials_ended", details{"count": count, "ids": ids[:min(count, namedCredentials)]}); err != nil {
			return err
		} else if len(lines) == 0 {
			continue
		}
		text := "The operator has replaced the installation's keys. Credentials that were not used in the meantime no longer work, so create new ones where you need them.\n\n"
		if err := notify(ctx, q, orgID, "Some unused credentials have been revoked", text+strings.Join(lines, "\n")); err != nil {
			return err
		}
	}
	return nil
}
