package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/audit"
)

// changingKeys runs change with the key file and the database as they are now, while no other command changes either.
func (p *Plane) changingKeys(ctx context.Context, change func(who Actor) error) error {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return err
	}
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(context.WithoutCancel(ctx))
	var alone bool
	if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(hashtextextended('keys', 0))`).Scan(&alone); err != nil {
		return err
	} else if !alone {
		return errors.New("another command is changing the keys: wait until it has ended")
	} else if err := p.reloadKeys(ctx); err != nil {
		return err
	}
	return change(who)
}

func (p *Plane) reloadKeys(ctx context.Context) error {
	uses, err := p.keyUses(ctx)
	if err != nil {
		return err
	}
	return p.config.Keys.Reload(uses)
}

// lagging returns the names of the replicas that are not ready, as one text.
func (p *Plane) lagging(ctx context.Context, q *db.Queries, ready func(KeyReplica) bool) (string, error) {
	replicas, err := p.keyReplicas(ctx, q)
	var names []string
	for _, r := range replicas {
		if !ready(r) {
			names = append(names, r.Name)
		}
	}
	return strings.Join(names, ", "), err
}

// awaitReplicas returns those that are still not ready after patience.
func (p *Plane) awaitReplicas(ctx context.Context, patience time.Duration, ready func(KeyReplica) bool) (string, error) {
	for deadline := time.Now().Add(patience); ; {
		names, err := p.lagging(ctx, p.queries, ready)
		if err != nil || names == "" || time.Now().After(deadline) {
			return names, err
		}
		select {
		case <-time.After(followEvery / 10):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (p *Plane) usesActive(r KeyReplica) bool { return r.Active == p.config.Keys.Active().Number }

// Rotation is what RotateKeys has done.
type Rotation struct {
	Generation int         `json:"generation"`
	AuditKey   string      `json:"auditKey"`
	Moved      SealedUnder `json:"moved"`
}

// RotateKeys adds a generation to the key file, unless that has one waiting, and makes it active as soon as every replica has it.
// If one still lacks it after patience, it fails, and is to be repeated with the same file.
func (p *Plane) RotateKeys(ctx context.Context, patience time.Duration) (done Rotation, err error) {
	keys := p.config.Keys
	err = p.changingKeys(ctx, func(who Actor) error {
		if err := p.refuseOlderRelease(ctx, p.queries); err != nil {
			return err
		}
		if _, waiting := keys.Next(); !waiting {
			add := action{name: "keys.add", needs: SecretsManage, ofOrg: true, inputs: details{"generation": keys.Active().Number + 1}}
			add.act = func(context.Context, details) error { return keys.Add() }
			if err := p.perform(ctx, who, add); err != nil {
				return err
			}
		}
		next, _ := keys.Next()
		done = Rotation{Generation: next.Number, AuditKey: audit.PublicKey(next.AuditKey())}
		if names, err := p.awaitReplicas(ctx, patience, hasNewest); err != nil || names != "" {
			return p.notEverywhere(next, names, err)
		}
		return p.perform(ctx, who, action{
			name: "keys.rotate", needs: SecretsManage, ofOrg: true, inputs: details{"generation": next.Number, "audit_key": done.AuditKey},
			transact: func(ctx context.Context, q *db.Queries) error { return p.activate(ctx, q, next) },
			act: func(ctx context.Context, results details) (err error) {
				if err = p.reloadKeys(ctx); err == nil {
					_, err = p.awaitReplicas(ctx, patience, p.usesActive)
				}
				if err == nil {
					done.Moved, err = p.reseal(ctx)
				}
				if results["moved"] = done.Moved; err != nil {
					return fmt.Errorf("generation %d is active, and all works. `hutch admin retire-keys` will move what is still sealed under the former, which failed here: %w", next.Number, err)
				}
				return nil
			},
		})
	})
	return done, err
}

func hasNewest(r KeyReplica) bool { return r.HasNewest }

func (p *Plane) notEverywhere(next keyring.Generation, names string, err error) error {
	if err != nil {
		return err
	}
	return fmt.Errorf("generation %d is in %s, and not active yet, as these replicas lack it: %s\n"+
		"  Copy that file to every replica, which needs no restart, and run this again with it", next.Number, p.config.Keys.Path(), names)
}

func (p *Plane) refuseOlderRelease(ctx context.Context, q *db.Queries) error {
	older, err := q.CountOlderConnections(ctx)
	if err == nil && older > 0 {
		return errors.New("a replica of an older Hutch is connected to the database, and can't use new keys: upgrade or stop it first")
	}
	return err
}

func (p *Plane) activate(ctx context.Context, q *db.Queries, next keyring.Generation) error {
	if err := q.LockKeyHolders(ctx); err != nil {
		return err
	} else if names, err := p.lagging(ctx, q, hasNewest); err != nil || names != "" {
		return p.notEverywhere(next, names, err)
	} else if err := p.refuseOlderRelease(ctx, q); err != nil {
		return err
	}
	return q.ActivateGeneration(ctx, db.ActivateGenerationParams{Number: int32(next.Number), Fingerprint: next.Fingerprint()})
}

// ReplaceAuthority puts a new certificate authority in the key file, and returns the path of a copy of that as it was.
// A replica takes it at its next start, and then reaches no node until that has a new identity.
func (p *Plane) ReplaceAuthority(ctx context.Context) (kept string, err error) {
	err = p.changingKeys(ctx, func(who Actor) error {
		return p.perform(ctx, who, action{
			name: "keys.replace_authority", needs: SecretsManage, ofOrg: true,
			intend: func(ctx context.Context, q *db.Queries) error { return q.WithdrawUnusedJoinTokens(ctx) },
			act: func(context.Context, details) (err error) {
				kept, err = p.config.Keys.ReplaceAuthority()
				return err
			},
		})
	})
	return kept, err
}
