package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// The kinds of credential.
const (
	KindKey     = "key"
	KindToken   = "token"
	KindSession = "session"
	kindSetup   = "setup"
)

// These kinds of actor have no credential.
const kindSandbox, kindSystem = "sandbox", "system"

var secretPrefixes = map[string]string{
	KindKey: "hutch_live_", KindToken: "hutch_user_", KindSession: "hutch_session_", kindSetup: "hutch_setup_",
}

const secretBytes = 32

// Actor is who acts. Only this package can make one, and the zero value may do nothing.
type Actor struct {
	kind, id           string
	orgID, orgName     string
	project            string
	accountID          string
	email, role        string
	permissions        []Permission
	floors             floors
	policyEpoch        int64
	digest             string // Of the credential, to check it again during a long action.
	expiresAt, checked time.Time
	// through is the sandbox that acts, with its creator's rights.
	through *sandboxFacts
	// tidying is for what Hutch does by itself on the actor's behalf, which no policy holds back.
	tidying bool
}

// principal returns the kind and the id of what acts.
func (a Actor) principal() (kind, id string) {
	if a.through != nil {
		return kindSandbox, a.through.id
	}
	return a.kind, a.id
}

// delegation runs from a person to the actor.
func (a Actor) delegation() (links []string) {
	if a.through != nil {
		return a.through.delegation()
	}
	if a.accountID != "" {
		links = append(links, personLink+a.accountID)
	}
	if a.id != "" {
		links = append(links, a.kind+":"+a.id)
	}
	return links
}

// Can reports whether the actor has a permission.
func (a Actor) Can(p Permission) bool { return slices.Contains(a.permissions, p) }

func newSecret(kind string) secret.String {
	bits := make([]byte, secretBytes)
	rand.Read(bits)
	return secret.New(secretPrefixes[kind] + hex.EncodeToString(bits))
}

func (p *Plane) digest(s secret.String) []byte {
	return p.config.Keys.Digest("credential", []byte(s.Reveal()))
}

// unauthenticated is the one answer to every credential that doesn't work, so that it tells nothing.
func unauthenticated() error { return fault.New(fault.Unauthenticated, "the credential is not valid") }

// Authenticate returns whom a credential of one of the given kinds stands for.
func (p *Plane) Authenticate(ctx context.Context, credential secret.String, kinds ...string) (Actor, error) {
	for _, kind := range kinds {
		if bits, ok := strings.CutPrefix(credential.Reveal(), secretPrefixes[kind]); ok && len(bits) == 2*secretBytes {
			return p.actor(ctx, string(p.digest(credential)))
		}
	}
	return Actor{}, unauthenticated()
}

func (p *Plane) actor(ctx context.Context, digest string) (Actor, error) {
	who, ok := p.actors.get(digest)
	if !ok {
		checked := time.Now()
		row, err := p.queries.FindCredential(ctx, []byte(digest))
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return Actor{}, err
		}
		// The index saw only an HMAC, whose timing tells nothing about the secret.
		if subtle.ConstantTimeCompare(row.Credential.Digest, []byte(digest)) != 1 || row.Credential.RevokedAt != nil ||
			row.Credential.Kind != KindKey && row.Role == nil {
			return Actor{}, unauthenticated()
		}
		who = newActor(row)
		who.checked = checked
		if who.floors, err = parseFloors(row.MinTier, row.TemplateMinTiers); err != nil {
			return Actor{}, err
		}
		p.actors.put(who)
	}
	if !who.expiresAt.IsZero() && time.Now().After(who.expiresAt) {
		return Actor{}, unauthenticated()
	}
	return who, nil
}

func newActor(row db.FindCredentialRow) Actor {
	c := row.Credential
	who := Actor{
		kind: c.Kind, id: c.ID, orgID: c.OrgID, orgName: row.OrgName, project: c.Project,
		accountID: c.AccountID, digest: string(c.Digest), policyEpoch: row.PolicyEpoch,
	}
	if c.ExpiresAt != nil {
		who.expiresAt = *c.ExpiresAt
	}
	switch c.Kind {
	case KindKey:
		who.permissions = append(intersect(AgentPermissions, c.Scopes), OrgRead)
	case KindToken:
		who.email, who.role = row.Email, *row.Role
		who.permissions = append(intersect(rolePermissions[who.role], c.Scopes), OrgRead)
	case KindSession:
		who.email, who.role = row.Email, *row.Role
		who.permissions = append(slices.Clone(rolePermissions[who.role]), OrgRead, accountLeave)
	case kindSetup:
		who.permissions = []Permission{accountEnter}
	}
	return who
}

const (
	// trustTime is how long a lookup is believed, and so how late a revocation or a new floor can reach another replica.
	trustTime = 750 * time.Millisecond
	maxCached = 10_000
)

// whileValid returns a context that ends when who's credential stops working.
func (p *Plane) whileValid(ctx context.Context, who Actor) (context.Context, func()) {
	if who.digest == "" {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	untilStale := func(who Actor) time.Duration { return time.Until(who.checked.Add(trustTime)) }
	// A timer first, as most actions are over before a goroutine is needed.
	timer := time.AfterFunc(untilStale(who), func() {
		for ctx.Err() == nil {
			// Not ctx: cancelling a query costs its connection.
			check, done := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
			fresh, err := p.actor(check, who.digest)
			done()
			if err != nil {
				cancel(fault.From(err))
			}
			select {
			case <-time.After(untilStale(fresh)):
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// actorCache spares most calls a query.
type actorCache struct {
	mu     sync.Mutex
	actors map[string]Actor
	// cleared keeps a lookup that began before a revocation from putting the credential back.
	cleared time.Time
}

func (c *actorCache) get(digest string) (Actor, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	who, ok := c.actors[digest]
	return who, ok && time.Since(who.checked) < trustTime && who.checked.After(c.cleared)
}

func (c *actorCache) put(who Actor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.actors == nil || len(c.actors) >= maxCached {
		c.actors = map[string]Actor{}
	}
	c.actors[who.digest] = who
}

// clear makes a revocation or a new floor hold at once on this replica.
func (c *actorCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleared = time.Now()
}
