package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// SessionLifetime is how long a sign-in lasts.
const SessionLifetime = 30 * 24 * time.Hour

// openSession is a part of the transaction in which someone has proved who they are.
func (p *Plane) openSession(ctx context.Context, q *db.Queries, accountID string, how ticket) (secret.String, error) {
	value, from := newSecret(KindSession), clientOf(ctx)
	params := db.InsertSessionParams{
		ID: ids.New(), AccountID: accountID, Digest: p.digest(value), Method: how.method(), UserAgent: from.userAgent, ExpiresAt: time.Now().Add(SessionLifetime),
	}
	if how.OrgID != "" {
		params.OrgID = &how.OrgID
	}
	if from.address.IsValid() {
		params.Address = from.address.String()
	}
	err := cmp.Or(q.EndSessions(ctx, db.EndSessionsParams{AccountID: accountID, Spared: limits.Sessions - 1}), q.InsertSession(ctx, params), vouch(ctx, q, params.ID, how))
	return value, err
}

// SignOut ends who's session, in every org.
func (p *Plane) SignOut(ctx context.Context, who Actor) error {
	defer p.actors.clearFor(who)
	return p.perform(ctx, who, action{
		name: "account.sign_out", needs: accountLeave, inputs: details{"id": who.sessionID},
		intend: func(ctx context.Context, q *db.Queries) error {
			_, err := q.DeleteSession(ctx, db.DeleteSessionParams{ID: who.sessionID, AccountID: who.accountID})
			return whenAbsent(err, nil)
		},
	})
}

// sessionPermissions are over the account. One org's provider doesn't speak for that.
func sessionPermissions(onlyOrg *string) []Permission {
	if onlyOrg != nil {
		return []Permission{accountLeave}
	}
	return []Permission{accountLeave, accountManage}
}

// Place is an org's id and one of its projects. What is empty stands for the person's first.
type Place struct{ OrgID, Project string }

// ParsePlace undoes String.
func ParsePlace(text string) Place {
	org, project, _ := strings.Cut(normalName(text), "/")
	return Place{org, project}
}

func (at Place) String() string { return at.OrgID + "/" + at.Project }

// Visit is a session in one place, and the others that it can go to.
type Visit struct {
	Who      Actor
	Orgs     []OrgName
	Projects []string
	Verified bool
}

// OrgName names an org.
type OrgName struct{ ID, Name string }

// Enter returns a session's actor in a place. If the session works but not there, the error comes with an actor who is in no org.
func (p *Plane) Enter(ctx context.Context, session secret.String, at Place) (v Visit, err error) {
	if !isOfKind(session, KindSession) {
		return v, unauthenticated()
	}
	ctx = amongPeople(ctx)
	row, err := p.queries.FindSession(ctx, p.digests(session))
	if err != nil {
		return v, whenAbsent(err, unauthenticated())
	}
	s := row.Session
	if time.Since(s.LastUsedAt) > touchEvery {
		_ = p.queries.TouchSession(ctx, s.ID)
	}
	if p.config.Keys.Outdated(s.Digest) {
		_ = p.queries.MoveSession(ctx, db.MoveSessionParams{ID: s.ID, Digest: p.digest(session)})
	}
	v.Verified, v.Who = row.Verified, Actor{
		kind: KindSession, id: s.ID, sessionID: s.ID, accountID: s.AccountID, email: row.Email, verified: row.Verified, permissions: sessionPermissions(s.OrgID),
	}
	orgs, err := p.queries.ListSessionOrgs(ctx, db.ListSessionOrgsParams{SessionID: s.ID, AccountID: s.AccountID, OnlyOrg: s.OrgID})
	if err != nil {
		return v, err
	}
	for _, org := range orgs {
		v.Orgs = append(v.Orgs, OrgName{org.ID, org.Name})
	}
	i := slices.IndexFunc(v.Orgs, func(org OrgName) bool { return at.OrgID == "" || org.ID == at.OrgID })
	if i < 0 {
		return v, noOrg()
	}
	org := orgs[i]
	if org.Digest == nil {
		if org.Digest, err = p.queries.EnterOrg(ctx, db.EnterOrgParams{ID: ids.New(), SessionID: s.ID, OrgID: org.ID, AccountID: s.AccountID}); err != nil {
			return v, whenAbsent(err, noOrg())
		}
	}
	reachable, err := p.queries.ListProjects(ctx, db.ListProjectsParams{
		OrgID: org.ID, AccountID: s.AccountID, Everywhere: slices.Contains(permissionsOf(org.Role, org.Permissions), ProjectsManage),
	})
	var projects []string
	for _, project := range reachable {
		projects = append(projects, project.Name)
	}
	if err != nil {
		return v, err
	} else if at.Project != "" && !slices.Contains(projects, at.Project) {
		return v, noProject(at.Project)
	} else if at.Project == "" && len(projects) > 0 {
		at.Project = projects[0]
	}
	who, err := p.actor(ctx, string(org.Digest), at.Project)
	if err == nil {
		who.verified = row.Verified
		v.Who, v.Projects = who, projects
	}
	return v, err
}

func noOrg() error { return fault.New(fault.OrgNotFound, "you are in no such org") }

// Locate returns where a sandbox or a request for approval is, so that a link to it works from anywhere.
// That is in one of the person's orgs, and Enter tells whether they may go there.
func (p *Plane) Locate(ctx context.Context, who Actor, id string) (at Place, found bool) {
	if who.kind != KindSession || !ids.Valid(id) {
		return at, false
	}
	row, err := p.queries.Locate(amongPeople(ctx), db.LocateParams{ID: id, AccountID: who.accountID})
	return Place{row.OrgID, row.Project}, err == nil
}
