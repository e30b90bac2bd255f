package controlplane

import (
	"log/slog"
	"path/filepath"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/migrations"
)

func TestCredentialsFromBeforeTeamsGoOnWorking(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	ok := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	database, err := postgres.Start(ctx, filepath.Join(dir, "postgres"))
	ok(nil, err)
	defer func() { ok(nil, database.Stop()) }()
	ok(nil, keyring.Create(filepath.Join(dir, "keys")))
	keys, err := keyring.Load(filepath.Join(dir, "keys"))
	ok(nil, err)
	old, err := pgxpool.New(ctx, database.URL)
	ok(nil, err)
	defer old.Close()
	ok(nil, migrations.ApplyUpTo(ctx, old, 8))
	ok(old.Exec(ctx, `INSERT INTO accounts (id, email, password_hash) VALUES ('a', 'a@example.com', ''); INSERT INTO orgs (id, name) VALUES ('o', 'o');
		INSERT INTO projects (org_id, name) VALUES ('o', 'default'); INSERT INTO memberships (org_id, account_id, role) VALUES ('o', 'a', 'owner')`))
	store := func(id, kind string, revoked bool, scopes ...string) secret.String {
		value := newSecret(kind)
		ok(old.Exec(ctx, `INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, scopes, expires_at, revoked_at)
			VALUES ($1, 'o', 'default', $2, 'a', '', '', $3, $4, now() + interval '1 day', CASE WHEN $5 THEN now() END)`,
			id, kind, keys.Digest("credential", []byte(value.Reveal())), scopes, revoked))
		return value
	}
	session, ended := store("s", KindSession, false), store("e", KindSession, true)
	key, token := store("k", KindKey, false, SandboxRead), store("t", KindToken, false, AuditRead, PolicyManage)

	p, err := Open(ctx, Config{DatabaseURL: database.AppURL, OwnerURL: database.URL, Keys: keys, MinTier: tier.HardwareKVM, Log: slog.Default()})
	ok(nil, err)
	defer p.Close()
	as := func(value secret.String) (Actor, error) {
		return p.Authenticate(ctx, value, KindKey, KindToken, KindSession)
	}
	for value, want := range map[*secret.String][]Permission{&key: {SandboxRead}, &token: {PolicyManage, AuditRead}, &session: AllPermissions} {
		who, err := as(*value)
		if got := intersect(AllPermissions, who.permissions); err != nil || who.project != DefaultProject || !slices.Equal(got, want) {
			t.Errorf("a %s is in %q with %v: %v", who.kind, who.project, got, err)
		}
	}
	if who, _ := as(token); !who.CanEverywhere(AuditRead) {
		t.Error("a token has lost the whole trail")
	}
	// The sandboxes that it has created name it by this id.
	who, _ := as(session)
	if ok(nil, p.SignOut(ctx, who)); who.id != "s" {
		t.Errorf("the session acts as %q", who.id)
	}
	ok(p.SignUp(ctx, "new@example.com", secret.New("a long password"), secret.String{}))
	again, err := p.SignIn(ctx, "new@example.com", secret.New("a long password"))
	ok(nil, err)
	ok(as(again))
	for _, value := range []secret.String{ended, session} {
		if _, err := as(value); !fault.Is(err, fault.Unauthenticated) {
			t.Errorf("a session that has ended: %v", err)
		}
	}
}
