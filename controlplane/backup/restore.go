package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/migrations"
)

// Target is where a backup goes.
type Target struct {
	// Owner may create tables.
	Owner *pgxpool.Pool
	Store store.Whole
}

// Restore checks the target and the backup, and only then copies. It ends with finish, which must mark the row of that id in
// the table restores as finished: until then no replica starts, and Restore can be repeated.
// It returns the backup's tables that are not Hutch's, which it leaves out.
func (b *Backup) Restore(ctx context.Context, to Target, finish func(id string) error) (foreign []string, _ error) {
	pooled, err := to.Owner.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	defer conn.Close(context.WithoutCancel(ctx))
	var alone bool
	if err := cmp.Or(prepare(ctx, conn), conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(hashtextextended('restore', 0))`).Scan(&alone)); err != nil {
		return nil, err
	} else if !alone {
		return nil, errors.New("another restore into this database is under way")
	}
	id, err := b.checkDatabase(ctx, conn)
	if err != nil {
		return nil, err
	} else if err := b.checkStore(ctx, to.Store, id); err != nil {
		return nil, err
	} else if id == "" {
		id = ids.New()
		if foreign, err = b.copyTo(ctx, to, conn, id); err != nil {
			return nil, err
		}
	}
	location, content := store.Marker(id)
	if err := put(ctx, to.Store, location, content, true); err != nil {
		return nil, err
	} else if err := to.Store.Delete(ctx, b.mark()); err != nil {
		return nil, err
	} else if dir, ok := to.Store.(store.Directory); ok {
		if err := dir.GiveToOwner(); err != nil {
			return nil, err
		}
	}
	return foreign, finish(id)
}

// mark is in a store for as long as this backup is being copied into it.
func (b *Backup) mark() string { return "v1/restoring-" + b.ID }

// checkDatabase refuses one that is not empty, unless this backup is in it and the restore was cut short. Then it returns the id of that.
func (b *Backup) checkDatabase(ctx context.Context, q querier) (unfinished string, _ error) {
	tables, err := listTables(ctx, q)
	has := func(name string) bool {
		return slices.ContainsFunc(tables, func(t Table) bool { return t.Name == name })
	}
	if err != nil {
		return "", err
	} else if has("restores") {
		err := q.QueryRow(ctx, `SELECT id FROM restores WHERE finished_at IS NULL AND backup_id = $1`, b.ID).Scan(&unfinished)
		if !errors.Is(err, pgx.ErrNoRows) {
			return unfinished, err
		}
	}
	// Hutch's bare schema counts as empty. A migration puts one row in a table at most.
	for _, t := range tables {
		var rows int
		if t.Name == versionTable {
			continue
		} else if err := q.QueryRow(ctx, `SELECT count(*) FROM (SELECT FROM `+quote(t.Name)+` LIMIT 2) few`).Scan(&rows); err != nil {
			return "", err
		} else if rows > 1 || rows > 0 && t.Name == "installation" || !has("installation") || !has(versionTable) {
			return "", fmt.Errorf("the database is not empty, as its table %s shows: restore into a new one", t.Name)
		}
	}
	if !has(versionTable) {
		return "", nil
	}
	version, err := schemaVersion(ctx, q)
	if err == nil && version > b.Schema {
		return "", fmt.Errorf("the database has been migrated to version %d, and the backup is of %d: restore into a new one, which is migrated afterwards", version, b.Schema)
	}
	return "", err
}

// checkStore refuses one that is not empty, but for what a restore that was cut short has left.
func (b *Backup) checkStore(ctx context.Context, backend store.Whole, unfinished string) error {
	if mark, err := fetch(ctx, backend, b.mark()); err != nil || mark != nil {
		return err
	} else if unfinished != "" {
		location, _ := store.Marker(unfinished)
		marker, err := fetch(ctx, backend, location)
		if err == nil && marker == nil {
			return errors.New("this restore was begun with another store: repeat it with that, or begin again with a new database")
		}
		return err
	}
	found, err := backend.Any(ctx)
	if err != nil {
		return fmt.Errorf("list the store: %w", err)
	} else if found != "" {
		return fmt.Errorf("the store is not empty, as it has %q: restore into a new directory, bucket or prefix", found)
	}
	return nil
}

func (b *Backup) copyTo(ctx context.Context, to Target, conn *pgx.Conn, id string) (foreign []string, _ error) {
	if err := b.Verify(ctx); err != nil {
		return nil, err
	}
	mark, err := fetch(ctx, to.Store, b.mark())
	if err == nil && mark == nil {
		err = put(ctx, to.Store, b.mark(), []byte("A backup is being restored into this store.\n"), false)
	}
	if err != nil {
		return nil, err
	}
	// Before the objects, so that a role that may not create tables is told at once.
	if err := migrations.ApplyUpTo(ctx, to.Owner, b.Schema); err != nil {
		return nil, err
	}
	err = b.dir.eachObject(ctx, b.Manifest, func(ctx context.Context, o object) error {
		data, err := b.dir.ReadFile(o.file())
		if err != nil {
			return err
		} else if sum(data) != o.sha256 {
			return fmt.Errorf("the backup is damaged: %s has changed", o.file())
		}
		return put(ctx, to.Store, o.location, data, mark != nil)
	})
	if err != nil {
		return nil, err
	}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		// A replica may have been started on the bare schema meanwhile.
		if _, err := tx.Exec(ctx, `LOCK TABLE installation`); err != nil {
			return err
		} else if _, err := b.checkDatabase(ctx, tx); err != nil {
			return err
		} else if foreign, err = b.dir.load(ctx, tx, b.Manifest); err != nil {
			return err
		}
		// The store gets an id of its own, so that no replica takes the one that was backed up for it, and collects there.
		_, err = tx.Exec(ctx, `WITH named AS (UPDATE installation SET store_id = $1), lost AS (UPDATE store_objects SET damaged = true WHERE location = ANY ($4))
			INSERT INTO restores (id, backup_id, taken_at) VALUES ($1, $2, $3)`, id, b.ID, b.TakenAt, b.Damaged)
		return err
	})
	return foreign, err
}

// put writes a location. If it may have been written before, in whole or in part, it looks first.
func put(ctx context.Context, backend store.Backend, location string, data []byte, look bool) (err error) {
	var there []byte
	if look {
		if there, err = fetch(ctx, backend, location); err != nil || slices.Equal(there, data) {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if there != nil {
		err = backend.Delete(ctx, location)
	}
	if err == nil {
		err = backend.Put(ctx, location, data)
	}
	if err != nil {
		return fmt.Errorf("write to the store: %w", err)
	}
	return nil
}
