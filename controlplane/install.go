package controlplane

import (
	"context"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/secret"
)

// What follows is for whoever runs the process, and so already holds the database and the keys.
// No request can reach it.

// system is the actor of what Hutch does by itself in an org.
func system(orgID, project string) Actor {
	return Actor{kind: kindSystem, orgID: orgID, project: project, permissions: AllPermissions, inOrg: AllPermissions, everywhere: true}
}

func (p *Plane) install(ctx context.Context) error {
	// A new database begins with the file's newest generation.
	first, _ := p.config.Keys.Next()
	err := p.queries.Install(ctx, db.InstallParams{
		OrgID: ids.New(), OrgName: "Starter", Project: DefaultProject, AccountID: ids.New(), PepperCheck: first.Fingerprint(),
	})
	if err != nil {
		return err
	}
	installation, err := p.queries.GetInstallation(ctx)
	if p.starterOrg = installation.OrgID; err != nil {
		return err
	}
	return p.openKeys(ctx, installation.PepperCheck)
}

// Operator returns the operator as an actor in the starter org, and whether a person has signed up as them.
func (p *Plane) Operator(ctx context.Context) (who Actor, claimed bool, err error) {
	installation, err := p.queries.GetInstallation(ctx)
	if err != nil {
		return Actor{}, false, err
	}
	who = system(installation.OrgID, DefaultProject)
	who.accountID, who.permissions = installation.OperatorID, allScopes
	return who, installation.Claimed, nil
}

const setupLifetime = 7 * 24 * time.Hour

// SetupToken returns a new one-time token that makes whoever signs up with it the operator.
// It is empty once someone has.
func (p *Plane) SetupToken(ctx context.Context) (secret.String, error) {
	who, claimed, err := p.Operator(ctx)
	if err != nil || claimed {
		return secret.String{}, err
	}
	_, token, err := p.issue(ctx, who, action{name: "operator.invite", needs: TokensManage},
		db.InsertCredentialParams{Kind: kindSetup, ExpiresAt: new(time.Now().Add(setupLifetime))})
	return token, err
}

// CheckVault fails if secrets are stored under a wrapping key that this replica lacks.
func (p *Plane) CheckVault(ctx context.Context) error { return p.vault.Check(ctx) }

// Rewrap puts every org's key under the first of Config.Wrappers, and returns how many were under another.
func (p *Plane) Rewrap(ctx context.Context) (count int, err error) {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return 0, err
	}
	err = p.perform(ctx, who, action{name: "vault.rewrap", needs: SecretsManage, act: func(ctx context.Context, results details) (err error) {
		count, err = p.vault.Rewrap(ctx)
		results["orgs"] = count
		return err
	}})
	return count, err
}
