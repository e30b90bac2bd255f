package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/backup"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/internal/ids"
)

// RestoreOptions say what has outlived the installation that was backed up.
type RestoreOptions struct {
	// KeepNodes goes on with its nodes, and what runs on them. Otherwise they are revoked, so that a copy never touches the original's.
	KeepNodes bool `json:"keepNodes"`
	// KeepSinks leaves sinks delivering, though their receivers have had other records of the same numbers.
	KeepSinks bool `json:"keepSinks"`
	// RevokeCredentials revokes all keys and personal tokens, as some may have been since the backup.
	RevokeCredentials bool `json:"revokeCredentials"`
}

// Restored is what RestoreBackup has done.
type Restored struct {
	RestoreOptions
	BackupID string         `json:"backupId"`
	TakenAt  time.Time      `json:"takenAt"`
	OnNodes  backup.OnNodes `json:"onNodes"`
	// Nodes were revoked, and Sinks paused. Credentials work again or, on request, were revoked.
	Nodes       int64 `json:"nodes"`
	Sinks       int64 `json:"sinks"`
	Credentials int64 `json:"credentials"`
	// DoubtfulNanos is the usage that may have been sent to Stripe since the backup, and so is not sent.
	DoubtfulNanos int64 `json:"doubtfulNanos"`
	// ForeignTables were in the backup and are not Hutch's, so they were left out.
	ForeignTables []string `json:"foreignTables,omitempty"`
	// NewerKeys means that the key file has a generation that the backup is from before.
	NewerKeys bool `json:"newerKeys"`
}

// RestoreBackup fills the empty database and store of config from a directory. If it is cut short, it can be repeated.
func RestoreBackup(ctx context.Context, config Config, dir string, options RestoreOptions) (*Restored, error) {
	b, err := backup.Open(dir)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	backend, ok := config.Store.(store.Whole)
	if !ok {
		return nil, errors.New("a restore needs a store that it can list")
	} else if err := b.CheckKeys(config.Keys, config.Wrappers); err != nil {
		return nil, err
	}
	config.OwnerURL = cmp.Or(config.OwnerURL, config.DatabaseURL)
	owner, err := connectOwner(ctx, config)
	if err != nil {
		return nil, err
	}
	defer owner.Close()
	done := &Restored{RestoreOptions: options, BackupID: b.ID, TakenAt: b.TakenAt, OnNodes: b.OnNodes}
	_, done.NewerKeys = config.Keys.Next()
	done.ForeignTables, err = b.Restore(ctx, backup.Target{Owner: owner, Store: backend}, func(id string) error {
		config.restoring = true
		p, err := Open(ctx, config)
		if err != nil {
			return err
		}
		defer p.Close()
		return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error { return p.finishRestore(ctx, tx, id, done) })
	})
	return done, err
}

// connectOwner first makes sure that the replicas' role can connect, and to the same database.
func connectOwner(ctx context.Context, config Config) (*pgxpool.Pool, error) {
	connect := func(url string) (*pgxpool.Pool, error) {
		parsed, err := pgxpool.ParseConfig(url)
		if err != nil {
			return nil, err
		}
		holdToTLS(parsed, config.MinTLS)
		return pgxpool.NewWithConfig(ctx, parsed)
	}
	// Their errors may quote a password.
	app, err := connect(config.DatabaseURL)
	if err != nil {
		return nil, errors.New("the database URL is not a PostgreSQL connection string")
	}
	defer app.Close()
	owner, err := connect(config.OwnerURL)
	if err != nil {
		return nil, errors.New("the database owner's URL is not a PostgreSQL connection string")
	}
	var theirs, ours string
	var creates bool
	err = cmp.Or(app.QueryRow(ctx, `SELECT current_database()`).Scan(&theirs),
		owner.QueryRow(ctx, `SELECT current_database(), coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)`).Scan(&ours, &creates))
	if err == nil && ours != theirs {
		err = fmt.Errorf("the owner's URL names the database %s, and the replicas' names %s", ours, theirs)
	} else if err == nil && !creates {
		err = errors.New("the database role may not create tables: give the owner's URL in HUTCH_DATABASE_OWNER_URL")
	}
	if err != nil {
		owner.Close()
		return nil, err
	}
	return owner, nil
}

// finishRestore squares a database that has gone back in time with a world that has not.
func (p *Plane) finishRestore(ctx context.Context, tx pgx.Tx, id string, done *Restored) (err error) {
	q := db.New(tx)
	if err := cmp.Or(q.AdvanceVersions(ctx), q.EndWhatWasUnderWay(ctx), q.RenewTimeouts(ctx, done.TakenAt), q.ForgetWarnings(ctx), q.ForgetNotices(ctx)); err != nil {
		return err
	}
	if !done.KeepNodes {
		if done.Nodes, err = q.GiveUpNodes(ctx, db.GiveUpNodesParams{Enrolment: ids.New(), TakenAt: done.TakenAt}); err != nil {
			return err
		} else if err := q.GiveUpWhatNodesHad(ctx); err != nil {
			return err
		}
	}
	if err := q.SetSinksAside(ctx); err != nil {
		return err
	} else if !done.KeepSinks {
		if done.Sinks, err = q.PauseRestoredSinks(ctx, "The installation was restored from a backup, so records from here on have numbers that the receiver may have had before. Resume it when the receiver is ready for that."); err != nil {
			return err
		}
	}
	if done.Credentials, err = q.CountLiveCredentials(ctx); err != nil {
		return err
	} else if done.RevokeCredentials {
		if err := q.RevokeAllCredentials(ctx); err != nil {
			return err
		}
	}
	if p.billing != nil {
		if done.DoubtfulNanos, err = p.billing.Restored(ctx, tx, done.TakenAt); err != nil {
			return err
		}
	}
	orgs, err := q.ListLiveOrgs(ctx)
	about := details{
		"backup": done.BackupID, "taken_at": done.TakenAt, "kept_nodes": done.KeepNodes, "paused_sinks": !done.KeepSinks, "revoked_credentials": done.RevokeCredentials,
	}
	for i := 0; err == nil && i < len(orgs); i++ {
		err = cmp.Or(recordEvent(ctx, q, orgs[i], "installation.restored", about), notify(ctx, q, orgs[i], "Hutch was restored from a backup", done.notice()))
	}
	return cmp.Or(err, q.FinishRestore(ctx, id))
}

func (r *Restored) notice() string {
	text := fmt.Sprintf("Everything is as it was at %s, and what was done since is undone. Everyone has been signed out.\n\n", r.TakenAt.UTC().Format(time.RFC1123))
	if r.RevokeCredentials {
		text += "All keys and personal tokens have been revoked, so create new ones."
	} else {
		text += "Keys and tokens that were revoked since then work again, so revoke them again."
	}
	text += " Members, passwords, secrets and policies that were changed since then have to be changed again."
	if !r.KeepSinks {
		text += "\n\nAny sinks are paused, as new audit records have numbers that their receivers may have had before. Resume them when you are ready."
	}
	return text
}
