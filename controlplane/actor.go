package controlplane

import (
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/plan"
)

// The kinds of credential.
const (
	KindKey     = "key"
	KindToken   = "token"
	KindSession = "session"
	// KindSandboxToken is signed, not stored. It acts for the key or the token that made it.
	KindSandboxToken = "sandbox_token"
	kindSetup        = "setup"
	// kindAgentToken is a personal token in an agent's hands.
	kindAgentToken = "agent_token"
)

// These kinds of actor have no credential.
const kindSandbox, kindSystem = "sandbox", "system"

// Actor is who acts. Only this package can make one, and the zero value may do nothing.
type Actor struct {
	kind, id string
	// orgID is empty for a session that is in no org, and project for a person who is in none of its projects.
	orgID, orgName string
	project        string
	accountID      string
	email, role    string
	// verified means that the person has proved their email address.
	verified  bool
	sessionID string
	// permissions hold in the project, and inOrg are those of them that the role in the org gives.
	permissions, inOrg []Permission
	// unscoped are those that a personal token's person has, and its scopes leave out.
	unscoped []Permission
	// everywhere means that the role holds in every project.
	everywhere  bool
	floors      floors
	policyEpoch int64
	// plan is the org's, with its overrides. Hutch's own actor has none.
	plan plan.Plan
	// caps are its key's and its project's.
	caps bounds
	// suspensions are the org's, its keys' and any of everything.
	suspensions []db.Suspension
	// digest is the credential's, to check it again during a long action, and asked the project that it was looked up in.
	digest, asked      string
	expiresAt, checked time.Time
	// through is the sandbox that acts, with its creator's rights.
	through *sandboxFacts
	// pass confines the actor to one sandbox.
	pass *sandboxPass
	// lent means that a personal token is used by an agent.
	lent bool
	// tidying is for what Hutch does by itself on the actor's behalf, which no policy holds back.
	tidying bool
}

// sandboxPass is what a sandbox token adds to its maker.
type sandboxPass struct {
	id, sandbox string
	// use is empty unless it is a lasting pass.
	use PassUse
	// volume is set instead of sandbox in a volume's.
	volume string
}

// principal returns the kind and the id of what acts.
func (a Actor) principal() (kind, id string) {
	switch {
	case a.through != nil:
		return kindSandbox, a.through.id
	case a.pass != nil:
		return KindSandboxToken, a.pass.id
	case a.lent:
		return kindAgentToken, a.id
	}
	return a.kind, a.id
}

// AsAgent returns a personal token's actor with no more than a key can have, and as an agent to policies and suspensions.
func (a Actor) AsAgent() Actor {
	if a.kind == KindToken && a.pass == nil {
		a.lent, a.inOrg, a.unscoped = true, intersect(a.inOrg, AgentPermissions), intersect(a.unscoped, AgentPermissions)
		a.permissions = append(intersect(a.permissions, AgentPermissions), OrgRead)
	}
	return a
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
	if a.pass != nil {
		links = append(links, KindSandboxToken+":"+a.pass.id)
	}
	return links
}

// Can reports whether the actor has a permission in its project.
func (a Actor) Can(p Permission) bool { return slices.Contains(a.permissions, p) }

// CanEverywhere reports whether it has the permission in all of the org's projects.
func (a Actor) CanEverywhere(p Permission) bool { return a.everywhere && slices.Contains(a.inOrg, p) }

// lacks also says how to get the permission, where only a token's scopes are in the way.
func (a Actor) lacks(what string, permission Permission) error {
	err := lacks(what, permission)
	if a.pass != nil || a.through != nil || permission == Operate || !slices.Contains(a.unscoped, permission) {
		return err
	}
	return fault.From(err).Because("Your role has it, but this token's scopes leave it out.").
		Remedy("Use a personal token with that scope, as `hutch login --scope %s` makes.", permission)
}

// may returns why the actor may not do an action, if so.
func (a Actor) may(act action) error {
	switch {
	case !a.Can(act.needs):
		return a.lacks(act.name, act.needs)
	case act.wide && !a.CanEverywhere(act.needs):
		return fault.New(fault.PermissionDenied, "%s needs the permission %s in every project", act.name, act.needs).
			Because("It concerns the whole org.").Remedy("Ask someone whose role in the org has %s and %s.", act.needs, ProjectsManage)
	case a.pass != nil:
		return a.pass.admits(act)
	}
	return nil
}
