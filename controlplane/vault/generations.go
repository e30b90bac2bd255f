package vault

import (
	"context"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
)

// generations is the wrapping key of whichever generation is active. That of any accepted one unwraps.
type generations struct{ keys *keyring.Keyring }

// FromKeyring returns the wrapping key that every installation has.
func FromKeyring(keys *keyring.Keyring) Wrapper { return generations{keys} }

// OfGeneration returns one generation's wrapping key.
func OfGeneration(g keyring.Generation) Wrapper {
	return newLocal("keys", g.Digest("wrapping key", nil)[1:])
}

func (g generations) ID() string { return OfGeneration(g.keys.Active()).ID() }

func (g generations) Wrap(ctx context.Context, label string, key []byte) ([]byte, error) {
	return OfGeneration(g.keys.Active()).Wrap(ctx, label, key)
}

func (g generations) Unwrap(ctx context.Context, label string, wrapped []byte) (key []byte, err error) {
	for _, one := range g.keys.Accepted() {
		if key, err = OfGeneration(one).Unwrap(ctx, label, wrapped); err == nil {
			break
		}
	}
	return key, err
}

// Expand gives each generation a place of its own, so that an id and what it wraps can't be of two.
func Expand(wrappers []Wrapper) (all []Wrapper) {
	for _, w := range wrappers {
		if g, ok := w.(generations); ok {
			for _, one := range g.keys.Accepted() {
				all = append(all, OfGeneration(one))
			}
		} else {
			all = append(all, w)
		}
	}
	return all
}

// IDsOf returns the ids of those generations' wrapping keys.
func IDsOf(all []keyring.Generation) []string {
	ids := make([]string, len(all))
	for i, g := range all {
		ids[i] = OfGeneration(g).ID()
	}
	return ids
}

// Move puts the orgs' keys that are under some generations under another, and returns how many. It can be interrupted and repeated.
func (v *Vault) Move(ctx context.Context, from []keyring.Generation, to keyring.Generation) (count int, err error) {
	wrapper := OfGeneration(to)
	for {
		rows, err := v.queries.ListOrgKeysUnder(ctx, slices.DeleteFunc(IDsOf(from), func(id string) bool { return id == wrapper.ID() }))
		if err != nil || len(rows) == 0 {
			return count, err
		}
		for _, row := range rows {
			own, err := v.unwrap(ctx, row)
			if err == nil {
				row.Wrapped, err = wrapper.Wrap(ctx, row.OrgID, own)
			}
			if err == nil {
				err = v.queries.MoveOrgKey(ctx, db.MoveOrgKeyParams{OrgID: row.OrgID, Former: row.Wrapper, Wrapper: wrapper.ID(), Wrapped: row.Wrapped})
			}
			if err != nil {
				return count, err
			}
			count++
		}
	}
}
