package controlplane

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/ids"
)

const (
	// followEvery is how late a replica learns of a new key file, a rotation or a retirement.
	followEvery = time.Second
	// holderPatience is how long a replica that was killed still holds a rotation up.
	holderPatience = 15 * time.Second
)

// keyHolder is what a replica remembers of its own report.
type keyHolder struct {
	id string
	// restored is when the database last was, as this replica found it at its start.
	restored time.Time
}

func (p *Plane) keyUses(ctx context.Context) (uses []keyring.Use, err error) {
	rows, err := p.queries.ListGenerations(ctx)
	for _, row := range rows {
		uses = append(uses, keyring.Use{Number: int(row.Number), Fingerprint: row.Fingerprint, ActivatedAt: row.ActivatedAt, RetiredAt: row.RetiredAt})
	}
	return uses, err
}

// openKeys fails unless the key file has every generation that the database uses.
func (p *Plane) openKeys(ctx context.Context, pepperCheck []byte) error {
	restores, err := p.queries.CountRestores(ctx)
	if p.keyHolder.restored = restores.Last; err != nil {
		return err
	} else if restores.Begun > restores.Finished && !p.config.restoring {
		return errors.New("a restore of this database is not finished: run `hutch admin restore` again")
	}
	if g, ok := p.config.Keys.Of(pepperCheck); ok {
		if err := p.queries.InsertFirstGeneration(ctx, db.InsertFirstGenerationParams{Number: int32(g.Number), Fingerprint: g.Fingerprint()}); err != nil {
			return err
		}
	}
	uses, err := p.keyUses(ctx)
	if err != nil {
		return err
	}
	return p.config.Keys.Follow(uses)
}

// HoldKeys makes this replica one that a rotation waits for. It must be called before the replica serves, and FollowKeys after it.
func (p *Plane) HoldKeys(ctx context.Context) error {
	p.keyHolder.id = ids.New()
	uses, err := p.reportKeys(ctx)
	if err != nil {
		return err
	}
	return p.config.Keys.Follow(uses)
}

// reportKeys says what has been in use since the last report, and only then reads. So nothing is retired under work that has just begun.
func (p *Plane) reportKeys(ctx context.Context) ([]keyring.Use, error) {
	host, _ := os.Hostname()
	report := db.ReportKeysParams{ID: p.keyHolder.id, Name: fmt.Sprintf("%s (pid %d)", host, os.Getpid()), Active: int32(p.config.Keys.Active().Number)}
	for _, g := range p.config.Keys.Accepted() {
		report.Fingerprints = append(report.Fingerprints, g.Fingerprint())
	}
	if err := p.queries.ReportKeys(ctx, report); err != nil {
		return nil, err
	}
	return p.keyUses(ctx)
}

// FollowKeys keeps up with the key file and the database until ctx ends. It fails if the replica must stop: when it was out of
// reach at a rotation and lacks the new keys, or when the database has been restored under it.
func (p *Plane) FollowKeys(ctx context.Context) (fatal error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p.every(ctx, followEvery, "keep the keys up to date", func() error {
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), holderPatience/3)
		defer cancel()
		uses, err := p.reportKeys(reading)
		restores, restoresErr := p.queries.CountRestores(reading)
		if err = cmp.Or(err, restoresErr); err != nil {
			return err
		}
		before := p.config.Keys.Active().Number
		if restores.Begun > restores.Finished || !restores.Last.Equal(p.keyHolder.restored) {
			fatal = errors.New("the database has been restored from a backup, so what this replica remembers is wrong: start it again")
		} else if err = p.config.Keys.Reload(uses); err != nil {
			fatal = p.config.Keys.Follow(uses)
		}
		if active := p.config.Keys.Active().Number; fatal != nil {
			stop()
		} else if active != before {
			p.config.Log.Info("the keys have been rotated", "generation", active)
		}
		return err
	})
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = p.queries.DropKeyHolder(leaving, p.keyHolder.id)
	return fatal
}

// underAny returns the first row that one of a value's digests finds.
func underAny[Row any](digests [][]byte, find func(digest []byte) (Row, error)) (row Row, err error) {
	for _, digest := range digests {
		if row, err = find(digest); !errors.Is(err, pgx.ErrNoRows) {
			break
		}
	}
	return row, err
}

func oneOfDigests(stored []byte, digests [][]byte) bool {
	return slices.ContainsFunc(digests, func(digest []byte) bool { return hmac.Equal(stored, digest) })
}

func signedByAny(keys [][]byte) jwt.Keyfunc {
	var set jwt.VerificationKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key)
	}
	return func(*jwt.Token) (any, error) { return set, nil }
}
