package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/ids"
)

// holdCollector takes the lock that the trigger spare_for_backup looks for. It ends with the connection.
const holdCollector = `SELECT pg_try_advisory_lock(1752527971, 1)`

// Taken is a backup that has just been made.
type Taken struct {
	*Manifest
	// Copied are the objects that the directory lacked.
	Copied      int64 `json:"copied"`
	CopiedBytes int64 `json:"copiedBytes"`
}

// Take backs a running installation up. conn is its alone, and the caller closes it afterwards.
// An object that the store has lost is an error, unless skipDamaged.
func Take(ctx context.Context, conn *pgx.Conn, backend store.Backend, dir string, skipDamaged bool) (_ *Taken, err error) {
	d, err := openToWrite(dir)
	if err != nil {
		return nil, err
	}
	defer d.close()
	last, err := readManifest(dir)
	if errors.Is(err, fs.ErrNotExist) {
		last = &Manifest{}
	} else if err != nil {
		return nil, fmt.Errorf("%w\n  Nothing there is replaced: name another directory", err)
	}
	var held bool
	if err := cmp.Or(prepare(ctx, conn), conn.QueryRow(ctx, holdCollector).Scan(&held)); err != nil {
		return nil, err
	} else if !held {
		return nil, errors.New("another backup of this installation is being taken: wait until it has ended")
	} else if err := d.dropUnfinished(last); err != nil {
		return nil, err
	}

	c := &copier{directory: d, backend: backend, skipDamaged: skipDamaged, Taken: Taken{Manifest: &Manifest{ID: ids.New(), Damaged: []string{}}}}
	m := c.Manifest
	// The transaction ends before the objects are copied, as PostgreSQL vacuums nothing that it could see.
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if err := describe(ctx, db.New(tx), m); err != nil {
			return err
		} else if last.Installation != "" && last.Installation != m.Installation {
			return fmt.Errorf("%s holds the backup of another installation: name another directory", dir)
		} else if err := c.listWanted(ctx, tx); err != nil {
			return err
		}
		return d.dump(ctx, tx, m)
	})
	if err == nil {
		err = c.copyAll(ctx)
	}
	// Without the lock, it may have been the collector that took them.
	if err == nil && len(m.Damaged) > 0 {
		err = conn.Ping(ctx)
	}
	if err == nil {
		err = cmp.Or(d.syncDirs(), ctx.Err())
	}
	if err != nil {
		return nil, errors.Join(err, d.dropUnfinished(last))
	} else if err := m.write(dir); err != nil {
		return nil, err
	} else if err := c.prune(); err != nil {
		return nil, fmt.Errorf("the backup is whole, but what it replaced is not all removed: %w", err)
	}
	return &c.Taken, nil
}

func describe(ctx context.Context, q *db.Queries, m *Manifest) error {
	row, err := q.DescribeForBackup(ctx)
	if err != nil {
		return err
	}
	m.Installation, m.TakenAt, m.OnNodes = row.OrgID, row.TakenAt.UTC(), OnNodes{row.Sandboxes, row.Memories, row.Snapshots, row.Builtins}
	generations, err := q.ListGenerations(ctx)
	if err != nil {
		return err
	}
	for _, g := range generations {
		m.Keys = append(m.Keys, keyring.Use{Number: int(g.Number), Fingerprint: g.Fingerprint, ActivatedAt: g.ActivatedAt, RetiredAt: g.RetiredAt})
	}
	m.Wrappers, err = q.ListWrappers(ctx)
	return err
}

// databaseDirs returns those of all backups there, finished or not.
func (d *directory) databaseDirs() (names []string, _ error) {
	entries, err := fs.ReadDir(d.FS(), ".")
	for _, entry := range entries {
		if id, ok := strings.CutPrefix(entry.Name(), databasePrefix); ok && ids.Valid(id) && entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// dropUnfinished frees the room that other backups than last took for their tables. Their indexes stay, so that no object is copied again.
func (d *directory) dropUnfinished(last *Manifest) error {
	dirs, err := d.databaseDirs()
	for _, dir := range dirs {
		if dir == last.databaseDir() {
			continue
		}
		files, _ := fs.ReadDir(d.FS(), dir)
		for _, file := range files {
			if file.Name() != indexName {
				err = errors.Join(err, d.Remove(path.Join(dir, file.Name())))
			}
		}
		_ = d.Remove(dir) // If that has left it empty.
	}
	return err
}
