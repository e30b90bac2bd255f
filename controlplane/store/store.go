// Package store keeps what orgs have made: content-addressed, chunked, compressed and encrypted.
//
// PostgreSQL says which objects exist and which link to which, and a backend has their bytes. An object is written
// before its row, and deleted after it. Each org has its own key, under which even names differ, so nothing is shared
// between two. Only replicas hold these keys.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
)

const (
	// patience bounds one request to the backend.
	patience = 2 * time.Minute
	// markerTime is how long the backend is believed to be the right one.
	markerTime = 5 * time.Second
)

// Store is one installation's.
type Store struct {
	backend Backend
	pool    *pgxpool.Pool
	queries *db.Queries
	vault   *vault.Vault
	// marked is when the marker was last seen, in Unix nanoseconds.
	marked atomic.Int64
}

// New returns a store. It makes no request, so a replica serves all else while the backend is down.
func New(backend Backend, pool *pgxpool.Pool, keys *vault.Vault) *Store {
	return &Store{backend: backend, pool: pool, queries: db.New(pool), vault: keys}
}

func unavailable(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return fault.New(fault.StoreUnavailable, "the store is full").Because("Its disk has no room. Nothing has changed.").
			Remedy("Remove unused templates, snapshots or volumes, or have the operator add space.").Wrap(err)
	}
	return fault.New(fault.StoreUnavailable, "the store can't be used").Wrap(err)
}

func (s *Store) put(ctx context.Context, location string, data []byte) error {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.backend.Put(bounded, location, data); err != nil {
		return unavailable(ctx, err)
	}
	return nil
}

// get returns nil if nothing is there.
func (s *Store) get(ctx context.Context, location string) ([]byte, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := s.backend.Get(bounded, location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, unavailable(ctx, err)
	}
	defer body.Close()
	data := bytes.NewBuffer(make([]byte, 0, minChunk))
	if _, err := data.ReadFrom(io.LimitReader(body, MaxSealed)); err != nil {
		return nil, unavailable(ctx, err)
	}
	return data.Bytes(), nil
}

// checkMarker refuses a backend that is not the one that the database describes, such as a directory that this
// replica has to itself. The first use leaves the marker.
func (s *Store) checkMarker(ctx context.Context) error {
	if time.Since(time.Unix(0, s.marked.Load())) < markerTime {
		return nil
	} else if s.backend == nil {
		return unavailable(ctx, errors.New("none is configured"))
	}
	id, err := s.queries.GetStoreID(ctx)
	if err == nil && id == nil {
		own := ids.New()
		location, content := Marker(own)
		if err = s.put(ctx, location, content); err == nil {
			id, err = s.queries.SetStoreID(ctx, own)
		}
		if err == nil && *id != own { // Another writer was first.
			_ = s.backend.Delete(ctx, location)
		}
	}
	if err != nil {
		return err
	}
	location, _ := Marker(*id)
	if marker, err := s.get(ctx, location); err != nil {
		return err
	} else if marker == nil {
		return fault.New(fault.StoreUnavailable, "this replica's store is not the installation's").
			Because("It lacks the marker that the first write left.").Remedy("The operator must give every replica the same --store.").
			Wrap(fmt.Errorf("there is no %s", location))
	}
	s.marked.Store(time.Now().UnixNano())
	return nil
}

// Probe returns an error unless the store takes a write now.
func (s *Store) Probe(ctx context.Context) error {
	s.marked.Store(0) // Or a directory whose mount has gone would be made again.
	if err := s.checkMarker(ctx); err != nil {
		return err
	}
	location := "v1/probe-" + ids.New()
	if err := s.queries.BeginWrite(ctx, location); err != nil {
		return err
	} else if err := s.put(ctx, location, []byte("This is deleted at once.\n")); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.backend.Delete(bounded, location) == nil { // Else the collector will.
		_ = s.queries.DropTrash(ctx, []string{location})
	}
	return nil
}

// Org is one org's part of the store. Use it for one action: it doesn't notice that its key has been deleted, though its writes then fail.
type Org struct {
	// Scope is the id of its key.
	Scope string
	store *Store
	keys
}

// Org returns an org's part, and makes its key on first use.
func (s *Store) Org(ctx context.Context, orgID string) (*Org, error) {
	own, err := s.vault.Org(ctx, orgID)
	if err != nil {
		return nil, err
	}
	row, err := s.queries.GetStoreKey(ctx, orgID)
	if errors.Is(err, pgx.ErrNoRows) {
		scope, key := ids.New(), make([]byte, keySize)
		rand.Read(key)
		row, err = s.queries.InsertStoreKey(ctx, db.InsertStoreKeyParams{OrgID: orgID, Scope: scope, Sealed: own.SealKey("store "+scope, key)})
	}
	if err != nil {
		return nil, err
	}
	key, err := own.OpenKey("store "+row.Scope, row.Sealed)
	return &Org{Scope: row.Scope, store: s, keys: newKeys(key)}, err
}

// Quick returns the same part, with writes that favour speed over size.
func (o *Org) Quick() *Org {
	quick := *o
	quick.compressor = quickCompressor
	return &quick
}
