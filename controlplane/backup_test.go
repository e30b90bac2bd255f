package controlplane

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/backup"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// watchedStore asks before each call, which may fail.
type watchedStore struct {
	store.Directory
	before func(call, location string) error
}

func (s *watchedStore) Get(ctx context.Context, location string) (io.ReadCloser, error) {
	if err := s.before("get", location); err != nil {
		return nil, err
	}
	return s.Directory.Get(ctx, location)
}

func (s *watchedStore) Put(ctx context.Context, location string, data []byte) error {
	if err := s.before("put", location); err != nil {
		return errors.Join(err, s.Directory.Put(ctx, location, data[:len(data)/2]))
	}
	return s.Directory.Put(ctx, location, data)
}

func calm(_, _ string) error { return nil }

// backedSite has objects in its store.
type backedSite struct {
	*keyedSite
	*Plane
	backend *watchedStore
	blobs   map[string][]byte
}

func newBackedSite(t *testing.T) *backedSite {
	s := &backedSite{keyedSite: newKeyedSite(t), blobs: map[string][]byte{}}
	s.backend = &watchedStore{store.Directory(s.path("store")), calm}
	config := s.keyedSite.config("keys")
	config.Store = s.backend
	s.Plane = sure(Open(t.Context(), config))
	t.Cleanup(s.Close)
	s.addBlobs(3)
	return s
}

// addBlobs adds two objects for each.
func (s *backedSite) addBlobs(count int) {
	org := sure(s.store.Org(s.t.Context(), s.starterOrg))
	for range count {
		data := []byte(rand.Text())
		s.blobs[sure(org.PutBlob(s.t.Context(), data))] = data
	}
}

// target is a new database, whose owner is no superuser, and a new store.
func (s *backedSite) target() Config {
	name := "d" + ids.New()
	conn := sure(pgx.Connect(s.t.Context(), s.database.URL))
	defer conn.Close(s.t.Context())
	sure(conn.Exec(s.t.Context(), "CREATE ROLE "+name+" LOGIN"))
	sure(conn.Exec(s.t.Context(), "CREATE DATABASE "+name+" OWNER "+name))
	config := s.keyedSite.config("keys")
	config.DatabaseURL = strings.Replace(config.DatabaseURL, "///postgres", "///"+name, 1)
	config.OwnerURL = strings.Replace(config.DatabaseURL, "user=hutch_app", "user="+name, 1)
	config.Store = store.Directory(s.path(name))
	return config
}

func (s *backedSite) expectBlobs(config Config, blobs map[string][]byte) *Plane {
	config.OwnerURL = ""
	p := sure(Open(s.t.Context(), config))
	s.t.Cleanup(p.Close)
	org := sure(p.store.Org(s.t.Context(), s.starterOrg))
	for name, want := range blobs {
		var got bytes.Buffer
		if sure(sure(org.OpenBlob(s.t.Context(), name)).WriteTo(&got)); !bytes.Equal(got.Bytes(), want) {
			s.t.Errorf("the blob %s has changed", name)
		}
	}
	return p
}

func verifyBackup(ctx context.Context, dir string) (id string, _ error) {
	b, err := backup.Open(dir)
	if err != nil {
		return "", err
	}
	defer b.Close()
	return b.ID, b.Verify(ctx)
}

func filesIn(dir string) (all []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all = append(all, path)
		}
		return nil
	})
	return all
}

func valueOf[V any](ctx context.Context, url, sql string) (value V) {
	conn := sure(pgx.Connect(ctx, url))
	defer conn.Close(ctx)
	sure(0, conn.QueryRow(ctx, sql).Scan(&value))
	return value
}

func TestABackupIsIncrementalAndNeverHalfDone(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newBackedSite(t)
	dir := s.path("backup")
	failing := func(call, location string) error {
		if call == "get" && !strings.Contains(location, "marker") {
			return errors.New("the store is down")
		}
		return nil
	}
	_, err := s.Backup(ctx, s.dir, false)
	failsWith(t, err, "is not a backup's")
	s.backend.before = failing
	_, err = s.Backup(ctx, dir, false)
	failsWith(t, err, "the store is down")
	_, err = verifyBackup(ctx, dir)
	failsWith(t, err, "no finished backup")
	s.backend.before = calm
	first := sure(s.Backup(ctx, dir, false))

	s.addBlobs(1)
	s.backend.before = failing
	_, err = s.Backup(ctx, dir, false)
	if failsWith(t, err, "the store is down"); sure(verifyBackup(ctx, dir)) != first.ID {
		t.Error("a backup that failed has replaced the last")
	}
	s.backend.before = calm
	sure(0, os.WriteFile(filesIn(dir + "/objects")[0], []byte("rot"), 0o600))
	if second := sure(s.Backup(ctx, dir, false)); first.Copied != 6 || second.Objects != 8 || second.Copied != 3 || sure(verifyBackup(ctx, dir)) != second.ID {
		t.Errorf("copied %d, and then %d of %d", first.Copied, second.Copied, second.Objects)
	}

	// Everything is collected, once the snapshot has been taken.
	var once sync.Once
	s.backend.before = func(call, location string) error {
		if failing(call, location) != nil {
			once.Do(func() {
				sure(s.store.Collect(ctx, 0, 0))
				_, err := s.Backup(ctx, s.path("other"), false)
				failsWith(t, err, "another backup")
			})
		}
		return nil
	}
	if beside := sure(s.Backup(ctx, s.path("beside"), false)); beside.Objects != 8 || valueOf[int](ctx, s.database.URL, `SELECT count(*) FROM store_objects`) != 0 {
		t.Errorf("beside the collector: %d objects", beside.Objects)
	}
	s.backend.before = calm
	for len(filesIn(s.path("store"))) > 1 { // Until PostgreSQL has noticed that the backup has gone.
		sure(s.store.Collect(ctx, 0, 0))
	}

	s.addBlobs(1)
	sure(0, os.Remove(filepath.Join(s.path("store"), valueOf[string](ctx, s.database.URL, `SELECT min(location) FROM store_objects`))))
	_, err = s.Backup(ctx, dir, false)
	failsWith(t, err, "--skip-damaged")
	if last := sure(s.Backup(ctx, dir, true)); len(last.Damaged) != 1 || len(filesIn(dir+"/objects")) != 1 || len(sure(filepath.Glob(dir+"/database-*"))) != 1 {
		t.Errorf("what is left: %v", filesIn(dir))
	}
	other := sure(Open(ctx, s.target()))
	defer other.Close()
	_, err = other.Backup(ctx, dir, false)
	failsWith(t, err, "another installation")
}

// shapeOfDatabase is all of the schema that a restore touches.
const shapeOfDatabase = `SELECT (SELECT string_agg(conname || pg_get_constraintdef(oid), ',' ORDER BY conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE connamespace = 'public'::regnamespace)
	|| (SELECT string_agg(tgrelid::regclass || tgname || tgenabled::text, ',' ORDER BY tgrelid::regclass::text, tgname) FROM pg_trigger WHERE NOT tgisinternal)`

func TestARestoreChecksFirstAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newBackedSite(t)
	session := sure(s.SignUp(ctx, "a@example.com", secret.New("a long password"), secret.String{}))
	person := sure(s.Authenticate(ctx, session, KindSession))
	const odd = "tab\t \\N \\. é😀"
	key := secret.New(sure(s.CreateCredential(ctx, person, &hutchv1.CreateCredentialRequest{Kind: KindKey, Name: "k"})).Secret)
	sure(s.vault.Org(ctx, person.orgID))
	sure(s.pool.Exec(ctx, `INSERT INTO sinks (id, org_id, name, kind, streams, address, sealed, cursor) VALUES ('s', $1, $2, 's3', '{}', '', '\x00ff0a', 0)`, person.orgID, odd+"\n"))
	sure(0, vault.CreateKeyFile(s.path("wrap")))
	wrappers := []vault.Wrapper{sure(vault.ParseWrapper(ctx, "file:"+s.path("wrap"), nil, nil))}
	sure(vault.New(s.queries, append(wrappers, vault.FromKeyring(s.Plane.config.Keys))).Rewrap(ctx))
	sure(s.trail.Checkpoint(ctx, person.orgID))
	dir := s.path("backup")
	sure(s.Backup(ctx, dir, false))

	config := s.target()
	config.Wrappers = wrappers
	storeDir := string(config.Store.(store.Directory))
	refuses := func(config Config, want string) {
		t.Helper()
		_, err := RestoreBackup(ctx, config, dir, RestoreOptions{})
		if failsWith(t, err, want); len(filesIn(storeDir)) > 0 {
			t.Errorf("%s: the store has %v", want, filesIn(storeDir))
		}
	}
	with := func(change func(*Config)) Config {
		changed := config
		change(&changed)
		return changed
	}
	sure(0, keyring.Create(s.path("wrong")))
	refuses(with(func(c *Config) { c.Keys = sure(keyring.Load(s.path("wrong"))) }), "not the backup's keys")
	refuses(with(func(c *Config) { c.Wrappers = nil }), "add it with --wrap-key")
	refuses(with(func(c *Config) { c.OwnerURL = "" }), "may not create tables")
	refuses(with(func(c *Config) { c.OwnerURL = s.database.URL }), "the owner's URL names the database")
	refuses(with(func(c *Config) { c.DatabaseURL, c.OwnerURL = s.database.AppURL, s.database.URL }), "the database is not empty")
	refuses(with(func(c *Config) { c.Store = s.backend }), "the store is not empty")
	for _, pattern := range []string{"manifest.json", "database-*/accounts.zst", "database-*/objects.sha256", "objects/*/*/*/*"} {
		path := sure(filepath.Glob(dir + "/" + pattern))[0]
		whole := sure(os.ReadFile(path))
		spoilt := bytes.Clone(whole)
		spoilt[bytes.LastIndexFunc(spoilt[:len(spoilt)/2], func(r rune) bool { return r > ' ' })] ^= 1
		sure(0, os.WriteFile(path, spoilt, 0o600))
		refuses(config, "damaged")
		if pattern == "manifest.json" {
			sure(0, os.WriteFile(path, bytes.Replace(whole, []byte(`"version": 1`), []byte(`"version": 2`), 1), 0o600))
			refuses(config, "use a newer Hutch")
		}
		sure(0, os.WriteFile(path, whole, 0o600))
	}
	if tables := valueOf[int](ctx, config.OwnerURL, `SELECT count(*) FROM pg_tables WHERE schemaname = 'public'`); tables > 0 {
		t.Errorf("the refusals have left %d tables", tables)
	}

	// Cut short among the objects, and then after the database has been filled.
	var puts atomic.Int32
	for _, cut := range []func(string) bool{func(string) bool { return puts.Add(1) == 3 }, func(location string) bool { return strings.Contains(location, "marker") }} {
		_, err := RestoreBackup(ctx, with(func(c *Config) {
			c.Store = &watchedStore{store.Directory(storeDir), func(call, location string) error {
				if call == "put" && cut(location) {
					return errors.New("cut short")
				}
				return nil
			}}
		}), dir, RestoreOptions{})
		failsWith(t, err, "cut short")
	}
	_, err := Open(ctx, config)
	failsWith(t, err, "is not finished")
	sure(0, os.Chown(storeDir, 1234, 1234))
	sure(RestoreBackup(ctx, config, dir, RestoreOptions{}))
	_, err = RestoreBackup(ctx, config, dir, RestoreOptions{})
	failsWith(t, err, "the database is not empty")

	p := s.expectBlobs(config, s.blobs)
	sure(p.VerifyAudit(ctx, system(person.orgID, ""), &hutchv1.VerifyAuditRequest{}))
	sure(p.Authenticate(ctx, key, KindKey))
	if _, err := p.Authenticate(ctx, session, KindSession); err == nil || !sure(p.RoleIsRestricted(ctx)) {
		t.Error("a session works, or the role has too many rights")
	} else if valueOf[string](ctx, config.OwnerURL, shapeOfDatabase) != valueOf[string](ctx, s.database.URL, shapeOfDatabase) {
		t.Error("the schema differs")
	} else if got := valueOf[string](ctx, config.OwnerURL, `SELECT concat(name, sealed, paused, replay) FROM sinks`); got != fmt.Sprint(odd, "\n", `\x00ff0at1`) {
		t.Errorf("the sink: %q", got)
	} else if owner := sure(os.Stat(filesIn(storeDir)[0])).Sys().(*syscall.Stat_t).Uid; owner != 1234 {
		t.Errorf("the store's files are of %d", owner)
	}
	p.store = store.New(s.backend, p.pool, p.vault)
	failsWith(t, p.store.Probe(ctx), "not the installation's")

	again := s.target()
	again.Wrappers = wrappers
	sure(RestoreBackup(ctx, again, dir, RestoreOptions{RevokeCredentials: true}))
	if _, err := s.expectBlobs(again, nil).Authenticate(ctx, key, KindKey); err == nil {
		t.Error("a key works although all were revoked")
	}
}
