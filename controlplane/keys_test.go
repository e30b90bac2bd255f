package controlplane

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/twostep"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/internal/tier"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func sure[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// keyedSite is a database whose replicas and commands each have a key file, and learn of changes only when a test says so.
type keyedSite struct {
	t        *testing.T
	dir      string
	database *postgres.Server
}

func newKeyedSite(t *testing.T) *keyedSite {
	s := &keyedSite{t: t, dir: t.TempDir()}
	s.database = sure(postgres.Start(t.Context(), s.path("postgres")))
	t.Cleanup(func() { sure(0, s.database.Stop()) })
	sure(0, keyring.Create(s.path("keys")))
	return s
}

func (s *keyedSite) path(name string) string { return filepath.Join(s.dir, name) }

func (s *keyedSite) copyKeys(to string) {
	sure(0, os.WriteFile(s.path(to), sure(os.ReadFile(s.path("keys"))), 0o600))
}

func (s *keyedSite) config(keys string) Config {
	return Config{DatabaseURL: s.database.AppURL, OwnerURL: s.database.URL, Keys: sure(keyring.Load(s.path(keys))), MinTier: tier.HardwareKVM, Log: slog.Default()}
}

func (s *keyedSite) open(keys string) *Plane {
	p := sure(Open(s.t.Context(), s.config(keys)))
	s.t.Cleanup(p.Close)
	return p
}

// catchUpOnKeys is two rounds of FollowKeys.
func catchUpOnKeys(ctx context.Context, p *Plane) {
	for range 2 {
		sure(0, p.config.Keys.Reload(sure(p.reportKeys(ctx))))
	}
	p.actors.clear()
}

// keepsakes makes one of each thing that is under the keys, and returns for each how to use it at a replica.
// Those that a use, or Hutch itself, moves to a new generation are apart.
func keepsakes(ctx context.Context, p *Plane) (lasting, ending map[string]func(*Plane) error) {
	check := func(holds bool) error {
		if !holds {
			return errors.New("refused")
		}
		return nil
	}
	email := ids.New() + "@example.com"
	session := sure(p.SignUp(ctx, email, secret.New("a long password"), secret.String{}))
	person := sure(p.Authenticate(ctx, session, KindSession))
	made := sure(p.CreateCredential(ctx, person, &hutchv1.CreateCredentialRequest{Kind: KindKey, Name: "k"}))
	overlapping := secret.New(made.Secret)
	key := secret.New(sure(p.RotateCredential(ctx, person, &hutchv1.RotateCredentialRequest{Kind: KindKey, Id: made.Credential.Id, OverlapSeconds: 3600})).Secret)
	agent := sure(p.Authenticate(ctx, key, KindKey))
	as := func(value secret.String) func(*Plane) error {
		return func(p *Plane) error {
			_, err := p.Authenticate(ctx, value, KindKey, KindSession)
			return err
		}
	}
	sealed := sure(p.vault.Org(ctx, person.orgID)).Seal("label", secret.New("value"))
	sure(p.pool.Exec(ctx, `UPDATE accounts SET email_verified_at = now(), two_step_since = now(), two_step_key = $2, recovery_digests = $3 WHERE id = $1`,
		person.accountID, sure(p.personalSeal().Wrap(ctx, twoStepLabel(person.accountID), twostep.NewKey())), p.recoveryDigests(person.accountID, "code")[:1]))
	account := func(p *Plane) db.Account { return sure(p.queries.FindAccount(ctx, email)).Account }
	sure(0, p.queries.PutACMEFile(ctx, db.PutACMEFileParams{Path: email, Sealed: sure(p.personalSeal().Wrap(ctx, acme.Label(email), []byte("pem")))}))
	sure(p.trail.Checkpoint(ctx, person.orgID))
	ticket := sure(p.issueTicket(ctx, p.queries, ticket{purpose: forReset, email: email}, time.Hour))
	login := sure(p.StartLogin(ctx, Actor{}, &hutchv1.StartLoginRequest{}))
	settings, holder, state := db.PreviewSetting{OrgID: person.orgID}, p.holderOf(agent), p.newState()
	link, pass := sure(p.signPass(settings, linkPass, "id", "sandbox", time.Now().Add(time.Hour))), p.lastingPass(PassAccess, agent.orgID, "sandbox", true, holder)
	verifier, hostKey := p.verifier(state), p.SSHHostKey()

	lasting = map[string]func(*Plane) error{
		"a session": as(session), "a key": as(key), "a key's overlapping secret": as(overlapping),
		"a call that is open": func(p *Plane) error { return p.recheck(ctx, agent, action{name: "sandbox.get"}) },
		"a secret": func(p *Plane) error {
			p.vault.Forget(person.orgID)
			org, err := p.vault.Org(ctx, person.orgID)
			if err == nil {
				_, err = org.Open("label", sealed)
			}
			return err
		},
		"a two-step key": func(p *Plane) error { _, err := p.twoStepKey(ctx, account(p)); return err },
		"an ACME file": func(p *Plane) error {
			_, err := vault.FromKeyring(p.config.Keys).Unwrap(ctx, acme.Label(email), sure(p.queries.GetACMEFile(ctx, email)).Sealed)
			return err
		},
		"an audit chain": func(p *Plane) error {
			_, err := p.VerifyAudit(ctx, system(person.orgID, ""), &hutchv1.VerifyAuditRequest{})
			return err
		},
	}
	ending = map[string]func(*Plane) error{
		"a mailed link": func(p *Plane) error { _, err := p.readTicket(ctx, ticket, forReset); return err },
		"a login": func(p *Plane) error {
			_, err := p.PollLogin(ctx, Actor{}, &hutchv1.PollLoginRequest{Secret: login.Secret})
			return err
		},
		"a login's code": func(p *Plane) error { _, err := p.findLogin(ctx, person, login.Code); return err },
		"a recovery code": func(p *Plane) error {
			tx := sure(p.pool.Begin(ctx))
			defer func() { sure(0, tx.Rollback(ctx)) }()
			return p.spendCode(ctx, db.New(tx), new(account(p)), secret.New("code"))
		},
		"a preview's link": func(p *Plane) error { _, ok := p.readPass(settings, linkPass, link, "sandbox"); return check(ok) },
		"an E2B token":     func(p *Plane) error { _, err := p.BearerOfPass(ctx, pass, PassAccess); return err },
		"a signed URL": func(p *Plane) error {
			return check(p.lastingPass(PassAccess, agent.orgID, "sandbox", true, holder).Reveal() == pass.Reveal())
		},
		"an OAuth connection": func(p *Plane) error { return check(p.verifier(state) == verifier) },
		"the SSH host key":    func(p *Plane) error { return check(hostKey.Equal(p.SSHHostKey())) },
	}
	return lasting, ending
}

func TestEverythingWorksThroughARotationAndNothingOldAfterARetirement(t *testing.T) {
	ctx, s := t.Context(), newKeyedSite(t)
	expect := func(when string, p *Plane, works bool, all ...map[string]func(*Plane) error) {
		t.Helper()
		for _, things := range all {
			for what, use := range things {
				if err := use(p); (err == nil) != works {
					t.Errorf("%s, %s: got %v", when, what, err)
				}
			}
		}
	}
	s.copyKeys("first")
	s.copyKeys("replica")
	admin, replica := s.open("keys"), s.open("replica")
	sure(0, replica.HoldKeys(ctx))
	lasting, ending := keepsakes(ctx, replica)
	unused, _ := keepsakes(ctx, replica)
	_, err := admin.RetireKeys(ctx, 0)
	failsWith(t, err, "no former generation")

	// Each refusal is followed by the same call, without its cause.
	older := sure(pgx.Connect(ctx, s.database.AppURL))
	sure(db.New(older).GetInstallation(ctx))
	_, err = admin.RotateKeys(ctx, 0)
	failsWith(t, err, "an older Hutch")
	sure(older.Exec(ctx, `SELECT`))
	sure(0, older.Close(ctx))
	for range 2 {
		catchUpOnKeys(ctx, replica)
		_, err = admin.RotateKeys(ctx, 0)
		failsWith(t, err, "generation 2 is in "+s.path("keys")+", and not active yet")
	}
	s.copyKeys("replica")
	catchUpOnKeys(ctx, replica)
	if done := sure(admin.RotateKeys(ctx, 0)); done.Generation != 2 || done.Moved != (SealedUnder{OrgKeys: done.Moved.OrgKeys, TwoStepKeys: 2, ACMEFiles: 2, AuditChains: 2}) || done.Moved.OrgKeys < 2 {
		t.Errorf("the rotation: %+v", done)
	}
	_, err = Open(ctx, s.config("first"))
	failsWith(t, err, "out of date")

	// The replica has not heard of it yet.
	newLasting, newEnding := keepsakes(ctx, admin)
	delete(newEnding, "the SSH host key")
	expect("at a replica that is behind", replica, true, lasting, ending, newLasting, newEnding)
	_, err = admin.RetireKeys(ctx, 0)
	failsWith(t, err, "still use a former generation")
	lateLasting, _ := keepsakes(ctx, replica)
	catchUpOnKeys(ctx, replica)
	expect("after the rotation", replica, true, lasting, ending, lateLasting)
	status := sure(admin.KeyStatus(ctx))
	if e := status.Ending; len(e.Credentials) != 1 || e.Sessions != 1 || e.RecoveryCodes != 3 || e.Tickets != 3 || status.Sealed.TwoStepKeys != 1 || status.Sealed.ACMEFiles != 1 {
		t.Errorf("the status: %+v", status)
	}

	var wrapped []byte
	sure(0, admin.pool.QueryRow(ctx, `UPDATE org_keys SET wrapped = wrapped || '\x00'::bytea WHERE wrapper = $1 RETURNING wrapped`, vault.IDsOf(admin.config.Keys.Former())[0]).Scan(&wrapped))
	_, err = admin.RetireKeys(ctx, 0)
	failsWith(t, err, "sealed data still needs")
	sure(admin.pool.Exec(ctx, `UPDATE org_keys SET wrapped = $2 WHERE wrapped = $1`, wrapped, bytes.TrimSuffix(wrapped, []byte{0})))
	catchUpOnKeys(ctx, replica)
	sure(admin.RetireKeys(ctx, 0))
	catchUpOnKeys(ctx, replica)
	for when, p := range map[string]*Plane{"after the retirement": replica, "with the pruned file": s.open("keys")} {
		expect(when, p, true, lasting, lateLasting, newLasting, newEnding)
		expect(when, p, false, ending)
		for what, use := range unused {
			if err := use(p); (err != nil) != (strings.Contains(what, "a key") || what == "a session" || what == "a call that is open") {
				t.Errorf("%s, %s that was not used: got %v", when, what, err)
			}
		}
	}

	// The old pepper opens nothing that the database has now.
	thief := s.open("keys")
	thief.config.Keys = sure(keyring.Load(s.path("first")))
	thief.vault = vault.New(thief.queries, []vault.Wrapper{vault.FromKeyring(thief.config.Keys)})
	for _, what := range []string{"a secret", "a two-step key", "an ACME file"} {
		if lasting[what](thief) == nil || lateLasting[what](thief) == nil || unused[what](thief) == nil {
			t.Errorf("the old pepper opens %s", what)
		}
	}
}

func TestAReplicaThatMissedARotationStops(t *testing.T) {
	ctx, s := t.Context(), newKeyedSite(t)
	s.copyKeys("replica")
	admin, replica := s.open("keys"), s.open("replica")
	sure(0, replica.HoldKeys(ctx))
	sure(admin.pool.Exec(ctx, `UPDATE key_holders SET seen_at = now() - interval '1 hour'`))
	sure(admin.RotateKeys(ctx, 0))
	failsWith(t, replica.FollowKeys(ctx), "lacks generation 2")
}
