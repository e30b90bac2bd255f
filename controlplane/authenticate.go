package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/lanes"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

var secretPrefixes = map[string]string{
	KindKey: "hutch_live_", KindToken: "hutch_user_", KindSession: "hutch_session_", kindSetup: "hutch_setup_",
}

const secretBytes = 32

func newSecret(kind string) secret.String {
	bits := make([]byte, secretBytes)
	rand.Read(bits)
	return secret.New(secretPrefixes[kind] + hex.EncodeToString(bits))
}

func (p *Plane) digest(s secret.String) []byte {
	return p.config.Keys.Digest("credential", []byte(s.Reveal()))
}

// digests are a secret's under every accepted generation of the keys.
func (p *Plane) digests(s secret.String) [][]byte {
	return p.config.Keys.Digests("credential", []byte(s.Reveal()))
}

// unauthenticated is the one answer to every credential that doesn't work, so that it tells nothing.
func unauthenticated() error { return fault.New(fault.Unauthenticated, "the credential is not valid") }

func isOfKind(credential secret.String, kind string) bool {
	bits, ok := strings.CutPrefix(credential.Reveal(), secretPrefixes[kind])
	return ok && len(bits) == 2*secretBytes
}

// Authenticate returns whom a credential of one of the given kinds stands for.
func (p *Plane) Authenticate(ctx context.Context, credential secret.String, kinds ...string) (Actor, error) {
	for _, kind := range kinds {
		switch {
		case kind == KindSandboxToken:
			if strings.HasPrefix(credential.Reveal(), jwtPrefix) {
				return p.bearerOf(ctx, credential)
			}
		case !isOfKind(credential, kind):
		case kind == KindSession:
			visit, err := p.Enter(ctx, credential, Place{})
			return visit.Who, err
		default:
			digest := string(p.digest(credential))
			if original, ok := p.actors.marked(digest); ok {
				return p.actor(ctx, original, "")
			}
			return p.lookUp(ctx, digest, "", &credential)
		}
	}
	return Actor{}, unauthenticated()
}

// touchEvery is how exact a last use is.
const touchEvery = time.Minute

// actor looks a credential up in a project, or in its own.
func (p *Plane) actor(ctx context.Context, digest, project string) (Actor, error) {
	return p.lookUp(ctx, digest, project, nil)
}

// lookUp is actor for a secret that was shown, whose credential may have another generation's digest.
func (p *Plane) lookUp(ctx context.Context, digest, project string, shown *secret.String) (Actor, error) {
	who, ok := p.actors.get(digest, project)
	if !ok && who.digest != "" {
		// Once for all who wait, and in no lane: a flood must not delay the news of a revocation.
		done, err := p.actors.renewing.Take(ctx, [2]string{digest, project})
		if err != nil {
			return Actor{}, err
		}
		defer done()
		ctx = lanes.With(ctx, lanes.Lane{})
		who, ok = p.actors.get(digest, project)
	}
	if !ok && p.actors.wasRefused(digest, project) {
		return Actor{}, unauthenticated()
	} else if !ok {
		checked, digests := time.Now(), [][]byte{[]byte(digest)}
		if shown != nil {
			digests = p.digests(*shown)
		}
		row, err := p.queries.FindCredential(ctx, db.FindCredentialParams{Digests: digests, Project: project})
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return Actor{}, err
		}
		if who, err = newActor(row, string(row.Original)); err != nil {
			if row.Credential.ID == "" || row.Credential.RevokedAt != nil {
				p.actors.refuse(digest, project)
			}
			return Actor{}, err
		} else if who.plan, err = p.planOf(row.Plan, row.Overrides); err != nil {
			return Actor{}, err
		} else if who.suspensions, err = suspensionsOf(row.Suspensions); err != nil {
			return Actor{}, err
		}
		org, err := p.orgPolicy(ctx, who.orgID, who.policyEpoch)
		if err != nil {
			return Actor{}, err
		}
		who.caps = org.capsOn(who.project, who.id)
		who.asked, who.checked = project, checked
		p.actors.put(who)
		if who.digest != digest && !who.expired() {
			p.moveDigest(ctx, row, digest, digests[0])
		}
		if used := row.Credential.LastUsedAt; !who.expired() && (used == nil || time.Since(*used) > touchEvery) {
			_ = p.queries.TouchCredential(ctx, db.TouchCredentialParams{OrgID: who.orgID, ID: who.id})
		}
	}
	if who.expired() {
		return Actor{}, unauthenticated()
	}
	return who, nil
}

// moveDigest lets a credential outlive the generation that it is under. Once it does, this replica finds it by shown without a query.
func (p *Plane) moveDigest(ctx context.Context, row db.FindCredentialRow, shown string, active []byte) {
	if !p.config.Keys.Outdated(row.Latest) || !p.config.Keys.Outdated(active) && p.queries.MoveDigest(ctx, db.MoveDigestParams{Original: row.Original, Digest: active}) == nil {
		p.actors.mark(shown, string(row.Original))
	}
}

// Unconfirmed is within the error of a person whom an org's provider has to confirm.
type Unconfirmed struct{ OrgID string }

func (u Unconfirmed) Error() string { return "org " + u.OrgID }

func (a Actor) expired() bool { return !a.expiresAt.IsZero() && time.Now().After(a.expiresAt) }

// expireBy moves the actor's expiry forward.
func (a *Actor) expireBy(t *time.Time) {
	if t != nil && !t.IsZero() && (a.expiresAt.IsZero() || t.Before(a.expiresAt)) {
		a.expiresAt = *t
	}
}

func newActor(row db.FindCredentialRow, digest string) (who Actor, err error) {
	c := row.Credential
	who = Actor{
		kind: c.Kind, id: c.ID, orgID: c.OrgID, orgName: row.OrgName, project: valueOr(row.Project, ""),
		accountID: c.AccountID, digest: digest, policyEpoch: row.PolicyEpoch,
	}
	// The index saw only an HMAC, whose timing tells nothing about the secret.
	if digest == "" {
		return who, unauthenticated()
	} else if subtle.ConstantTimeCompare(c.OldDigest, []byte(digest)) == 1 {
		who.accountID = *c.OldAccountID
		who.expireBy(c.OldExpiresAt)
	} else if subtle.ConstantTimeCompare(c.Digest, []byte(digest)) != 1 {
		return who, unauthenticated()
	}
	if c.RevokedAt != nil || c.Kind != KindKey && row.Role == nil || c.Kind == KindKey && who.project != c.Project ||
		c.Kind == KindSession && row.SessionExpiresAt == nil {
		return who, unauthenticated()
	}
	who.expireBy(c.ExpiresAt)
	who.expireBy(row.SessionExpiresAt)
	if !who.expired() && time.Now().After(row.ConfirmedUntil) {
		return who, fault.New(fault.ProviderRequired, "the org's identity provider has to confirm who you are").Wrap(Unconfirmed{c.OrgID})
	}
	switch c.Kind {
	case KindKey:
		who.permissions = append(intersect(AgentPermissions, c.Scopes), OrgRead)
	case KindToken:
		who.takeRoles(row)
		who.unscoped = without(who.permissions, c.Scopes)
		who.permissions, who.inOrg = append(intersect(who.permissions, c.Scopes), OrgRead), intersect(who.inOrg, c.Scopes)
	case KindSession:
		who.takeRoles(row)
		who.sessionID, who.permissions = *c.SessionID, slices.Concat(who.permissions, []Permission{OrgRead}, sessionPermissions(row.SessionOrgID))
	case kindSetup:
		who.permissions = []Permission{accountEnter}
	}
	who.floors, err = parseFloors(row.MinTier, row.TemplateMinTiers)
	return who, err
}

// takeRoles gives a person what their role in the org allows in the project, and adds their role in the project.
func (a *Actor) takeRoles(row db.FindCredentialRow) {
	a.email, a.verified, a.role = row.Email, row.Verified, *row.Role
	a.inOrg = permissionsOf(a.role, row.RolePermissions)
	a.everywhere = slices.Contains(a.inOrg, ProjectsManage)
	held := a.inOrg
	if a.project == "" || !a.everywhere && !*row.Open {
		if held = intersect(held, orgPermissions); row.ProjectRole == nil {
			a.project = ""
		}
	}
	if row.ProjectRole != nil {
		held = slices.Concat(held, without(permissionsOf(*row.ProjectRole, row.ProjectPermissions), orgPermissions))
	}
	if a.permissions = intersect(AllPermissions, held); row.Operator && row.SessionOrgID == nil {
		a.permissions = append(a.permissions, Operate)
	}
}

// inProject returns who as they are in another of the org's projects. A key stays in its own.
func (p *Plane) inProject(ctx context.Context, who Actor, project string) (Actor, error) {
	if project = normalName(project); project == "" || project == who.project {
		return who, nil
	} else if !slug.MatchString(project) || who.kind != KindToken && who.kind != KindSession || who.isAgent() {
		return who, noProject(project)
	}
	there, err := p.actor(ctx, who.digest, project)
	if err == nil && there.project == "" {
		err = noProject(project)
	}
	if err != nil {
		return who, err
	}
	return there, nil
}
