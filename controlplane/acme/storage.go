package acme

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"
	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
)

// storage is certmagic's, in PostgreSQL. Every value is sealed, so none has to be known for a key.
type storage struct {
	*locks
	queries *db.Queries
	sealer  vault.Wrapper
}

// Label is what a file is sealed for. It can't be an org's id, which is what the same key's other values are bound to.
func Label(path string) string { return "acme/" + path }

func (s *storage) Store(ctx context.Context, path string, value []byte) error {
	sealed, err := s.sealer.Wrap(ctx, Label(path), value)
	if err != nil {
		return err
	}
	return s.queries.PutACMEFile(ctx, db.PutACMEFileParams{Path: path, Sealed: sealed})
}

func (s *storage) file(ctx context.Context, path string) (db.AcmeFile, error) {
	row, err := s.queries.GetACMEFile(ctx, path)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fs.ErrNotExist
	}
	return row, err
}

func (s *storage) Load(ctx context.Context, path string) ([]byte, error) {
	row, err := s.file(ctx, path)
	if err != nil {
		return nil, err
	}
	value, err := s.sealer.Unwrap(ctx, Label(path), row.Sealed)
	if err != nil {
		return nil, fmt.Errorf("%s in acme_files: %w", path, err)
	}
	return value, nil
}

func (s *storage) Delete(ctx context.Context, path string) error {
	return s.queries.DeleteACMEFiles(ctx, path)
}

func (s *storage) Exists(ctx context.Context, path string) bool {
	_, err := s.Stat(ctx, path)
	return err == nil
}

func (s *storage) Stat(ctx context.Context, path string) (certmagic.KeyInfo, error) {
	row, err := s.file(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = s.List(ctx, path, false)
		return certmagic.KeyInfo{Key: path}, err
	}
	return certmagic.KeyInfo{Key: path, Modified: row.UpdatedAt, IsTerminal: true}, err
}

// List returns what is directly in a folder or, if recursive, all the files and folders below it.
func (s *storage) List(ctx context.Context, folder string, recursive bool) (found []string, _ error) {
	paths, err := s.queries.ListACMEFiles(ctx, folder+"/")
	if err != nil {
		return nil, err
	} else if len(paths) == 0 {
		return nil, fs.ErrNotExist
	}
	for _, path := range paths {
		parent := folder
		for name := range strings.SplitSeq(path[len(folder)+1:], "/") {
			parent += "/" + name
			if found = append(found, parent); !recursive {
				break
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}
