// Package vault keeps each org's keys. One of the installation's wrapping keys wraps the org's own, which seals the
// keys of its secrets, its CA and its store. None of them leaves the control plane.
package vault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/secret"
)

const maxCached = 10_000

// Vault has the keys of every org.
type Vault struct {
	queries  *db.Queries
	wrappers []Wrapper

	mu   sync.Mutex
	orgs map[string]*Org
}

// Org is one org's keys.
type Org struct {
	own, secrets key
	authority    *authority
}

// New returns a vault whose first wrapper wraps from now on. Any of them unwraps.
func New(queries *db.Queries, wrappers []Wrapper) *Vault {
	return &Vault{queries: queries, wrappers: wrappers, orgs: map[string]*Org{}}
}

// Check fails if a wrapping key that has been used is missing.
func (v *Vault) Check(ctx context.Context) error {
	used, err := v.queries.ListWrappers(ctx)
	for _, id := range used {
		if _, err := v.wrapper(id); err != nil {
			return err
		}
	}
	return err
}

func (v *Vault) wrapper(id string) (Wrapper, error) {
	all := Expand(v.wrappers)
	if i := slices.IndexFunc(all, func(w Wrapper) bool { return w.ID() == id }); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf("secrets are stored under the wrapping key %s, which is not among those given: add it with --wrap-key", id)
}

func (v *Vault) unwrap(ctx context.Context, row db.OrgKey) ([]byte, error) {
	wrapper, err := v.wrapper(row.Wrapper)
	if err != nil {
		return nil, err
	}
	bytes, err := wrapper.Unwrap(ctx, row.OrgID, row.Wrapped)
	if err == nil && len(bytes) != keySize {
		err = errors.New("it is no key")
	}
	if err != nil {
		return nil, fmt.Errorf("unwrap the key of org %s with %s: %w", row.OrgID, row.Wrapper, err)
	}
	return bytes, nil
}

// Org returns an org's keys, which it makes on first use.
func (v *Vault) Org(ctx context.Context, id string) (*Org, error) {
	v.mu.Lock()
	org := v.orgs[id]
	v.mu.Unlock()
	if org != nil {
		return org, nil
	}
	row, err := v.queries.GetOrgKeys(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		if err = v.create(ctx, id); err == nil {
			row, err = v.queries.GetOrgKeys(ctx, id)
		}
	}
	if err == nil {
		org, err = v.load(ctx, row)
	}
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.orgs) >= maxCached {
		clear(v.orgs)
	}
	v.orgs[id] = org
	return org, nil
}

// Forget drops a deleted org's keys from this replica's memory.
func (v *Vault) Forget(id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.orgs, id)
}

func (v *Vault) create(ctx context.Context, id string) error {
	own, wrapper := randomKey(), Expand(v.wrappers)[0]
	wrapped, err := wrapper.Wrap(ctx, id, own)
	if err != nil {
		return fmt.Errorf("wrap the key of org %s with %s: %w", id, wrapper.ID(), err)
	}
	certificate, caKey, err := newAuthority(id)
	if err != nil {
		return err
	}
	return v.queries.InsertOrgKeys(ctx, db.InsertOrgKeysParams{
		OrgID: id, Wrapper: wrapper.ID(), Wrapped: wrapped,
		VaultKey: newKey(own).seal("vault", randomKey()), CaKey: newKey(own).seal("ca", caKey), CaCertificate: certificate,
	})
}

func (v *Vault) load(ctx context.Context, row db.OrgKey) (*Org, error) {
	own, err := v.unwrap(ctx, row)
	if err != nil {
		return nil, err
	}
	secrets, secretsErr := newKey(own).open("vault", row.VaultKey)
	caKey, caErr := newKey(own).open("ca", row.CaKey)
	if err := errors.Join(secretsErr, caErr); err != nil {
		return nil, fmt.Errorf("the keys of org %s: %w", row.OrgID, err)
	}
	ca, err := parseAuthority(row.CaCertificate, caKey)
	return &Org{newKey(own), newKey(secrets), ca}, err
}

// Rewrap puts every org's key under the first wrapper, and returns how many were not. It can be interrupted and repeated.
func (v *Vault) Rewrap(ctx context.Context) (count int, err error) {
	to := Expand(v.wrappers)[0]
	for {
		rows, err := v.queries.ListOrgKeysToRewrap(ctx, to.ID())
		if err != nil || len(rows) == 0 {
			return count, err
		}
		for _, row := range rows {
			own, err := v.unwrap(ctx, row)
			if err == nil {
				row.Wrapper = to.ID()
				row.Wrapped, err = to.Wrap(ctx, row.OrgID, own)
			}
			// KMS may let a role encrypt, and not decrypt.
			if err == nil {
				_, err = v.load(ctx, row)
			}
			if err == nil {
				err = v.queries.RewrapOrgKey(ctx, db.RewrapOrgKeyParams{OrgID: row.OrgID, Wrapper: row.Wrapper, Wrapped: row.Wrapped})
			}
			if err != nil {
				return count, err
			}
			count++
		}
	}
}

// Seal encrypts a value for the place that label names.
func (o *Org) Seal(label string, value secret.String) []byte {
	return o.secrets.seal(label, []byte(value.Reveal()))
}

// Open decrypts what Seal returned for the same label.
func (o *Org) Open(label string, sealed []byte) (secret.String, error) {
	plain, err := o.secrets.open(label, sealed)
	return secret.New(string(plain)), err
}

// SealKey encrypts another key of the org's, for the place that label names.
func (o *Org) SealKey(label string, key []byte) []byte { return o.own.seal(label, key) }

// OpenKey undoes SealKey.
func (o *Org) OpenKey(label string, sealed []byte) ([]byte, error) { return o.own.open(label, sealed) }
