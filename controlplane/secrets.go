package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A secret's scopes.
const projectScope, orgScope = "project", "org"

// secretAction starts an action on one secret, and returns where that is. The org's are only for those who manage secrets.
func secretAction(who Actor, name string, needs Permission, secretName, scope string) (action, db.GetSecretParams) {
	a := action{name: name, needs: needs, inputs: details{"name": secretName, "scope": cmp.Or(scope, projectScope)}, invalid: checkSecretName(secretName)}
	place := db.GetSecretParams{OrgID: who.orgID, Project: who.project, Name: secretName}
	if scope == orgScope {
		a.needs, a.wide, place.Project = SecretsManage, true, ""
	} else if scope != "" && scope != projectScope {
		a.invalid = invalid("there is no scope %.30q", scope).Remedy("Use project or org.")
	}
	return a, place
}

func getSecret(ctx context.Context, q *db.Queries, place db.GetSecretParams) (db.Secret, error) {
	row, err := q.GetSecret(ctx, place)
	return row, whenAbsent(err, fault.New(fault.SecretNotFound, "the %s has no secret %s", scopeOf(place.Project), place.Name))
}

func scopeOf(project string) string {
	if project == "" {
		return orgScope
	}
	return projectScope
}

func valueLabel(row db.Secret) string { return fmt.Sprintf("secret %s %d", row.ID, row.Version) }

// secretWrite is one PutSecret.
type secretWrite struct {
	who    Actor
	keys   *vault.Org
	value  secret.String
	policy *secretPolicy
	oauth  *hutchv1.OAuthClient
	// adds lets a new secret do without hosts, and without a variable's name.
	adds bool
	// amend sees the row first, which it may refuse or add to, or find to need no write.
	amend func(context.Context, *db.Queries, *db.Secret) (done bool, _ error)
}

// storedSecretAction is secretAction for one that may have been made through another protocol.
func (p *Plane) storedSecretAction(ctx context.Context, who Actor, name, secretName, scope string) (action, db.GetSecretParams) {
	a, place := secretAction(who, name, SecretsWrite, secretName, scope)
	if a.invalid != nil && cmp.Or(scope, projectScope) == projectScope && who.Can(SecretsWrite) {
		a.invalid = p.checkStoredName(ctx, who, secretName)
	}
	return a, place
}

// PutSecret creates a secret, rotates it or changes its policy.
func (p *Plane) PutSecret(ctx context.Context, who Actor, req *hutchv1.PutSecretRequest) (*hutchv1.Secret, error) {
	a, place := p.storedSecretAction(ctx, who, "secret.put", req.Name, req.Scope)
	policy, invalidPolicy := readSecretPolicy(req.Policy, req.Oauth != nil)
	w := &secretWrite{who: who, value: secret.New(req.Value), policy: policy, oauth: req.Oauth}
	a.invalid, a.inputs["policy"], a.inputs["new_value"] = cmp.Or(a.invalid, invalidPolicy), policy, req.Value != ""
	if req.Oauth != nil {
		a.needs, a.inputs["oauth"], a.invalid = SecretsManage, settingsOf(req.Oauth), cmp.Or(a.invalid, checkOAuth(req))
	}
	return secretMessage(p.writeSecret(ctx, a, &place, w))
}

// writeSecret completes an action, whose own prepare may yet say where the secret is.
func (p *Plane) writeSecret(ctx context.Context, a action, place *db.GetSecretParams, w *secretWrite) (db.Secret, error) {
	who, find := w.who, a.prepare
	a.prepare = func(ctx context.Context) (err error) {
		if w.keys, err = p.vault.Org(ctx, who.orgID); err == nil && find != nil {
			err = find(ctx)
		}
		return err
	}
	var row db.Secret
	var isNew bool
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		done := false
		if row, err = findOrPlanSecret(ctx, q, *place); err == nil && w.amend != nil {
			done, err = w.amend(ctx, q, &row)
		}
		if isNew = row.Policy == nil; err != nil || done {
			return err
		}
		if err = w.apply(&row); err == nil {
			row, err = q.PutSecret(ctx, db.PutSecretParams{
				ID: row.ID, OrgID: row.OrgID, Project: row.Project, Name: row.Name, Version: row.Version, Sealed: row.Sealed, Policy: row.Policy,
				Oauth: row.Oauth, OauthSealed: row.OauthSealed, Problem: row.Problem, Generation: row.Generation, ConnectDigest: row.ConnectDigest,
				Extras: row.Extras,
			})
		}
		return err
	}
	a.act = func(ctx context.Context, results details) error {
		results["version"] = row.Version
		// So that it is masked at once.
		if p.actors.clearFor(who); isNew {
			return nil
		}
		return p.announce(ctx, who.orgID)
	}
	err := p.perform(ctx, who, a)
	return row, err
}

// findOrPlanSecret returns a row without a policy if the secret is new.
func findOrPlanSecret(ctx context.Context, q *db.Queries, place db.GetSecretParams) (db.Secret, error) {
	if err := q.LockSecrets(ctx, place.OrgID); err != nil {
		return db.Secret{}, err
	}
	if row, err := q.GetSecret(ctx, place); !errors.Is(err, pgx.ErrNoRows) {
		return row, err
	}
	count, err := q.CountSecrets(ctx, place.OrgID)
	if count >= limits.Secrets {
		err = fault.New(fault.LimitExceeded, "the org already has %d secrets", limits.Secrets)
	}
	return db.Secret{ID: ids.New(), OrgID: place.OrgID, Project: place.Project, Name: place.Name}, err
}

func (w *secretWrite) apply(row *db.Secret) (err error) {
	rotates, old := w.value.Reveal() != "", (*secretPolicy)(nil)
	if row.Policy != nil {
		if old, err = policyOf(*row); err != nil {
			return err
		}
	}
	policy := cmp.Or(w.policy, old)
	switch {
	case old == nil && !w.adds && checkSecretName(row.Name) != nil:
		return checkSecretName(row.Name)
	case policy != nil && policy.hostless() && !w.adds && (old == nil || !old.hostless()):
		return errNoHosts()
	case old == nil && !rotates && w.oauth == nil:
		return invalid("%s is a new secret, and needs a value", row.Name).On("value")
	case policy == nil:
		return errNoHosts()
	case rotates && row.Oauth != nil, w.oauth != nil && row.Sealed != nil && row.Oauth == nil:
		return invalid("a secret can't change between a value and OAuth").Remedy("Delete %s first, or use another name.", row.Name)
	case old != nil && policy.hostless() && !w.who.Can(SecretsManage) && policy.widens(old) == "keys":
		return fault.New(fault.SecretForbidden, "the change widens the keys of %s, which has no hosts", row.Name).
			Because("They could read each value that it is given later.").Remedy("Have an owner or an admin name them.")
	case old != nil && !rotates && !w.who.Can(SecretsManage) && policy.widens(old) != "":
		return fault.New(fault.SecretForbidden, "the change widens the %s of %s", policy.widens(old), row.Name).
			Because("That would be a way to read it, so it takes a person with secrets.manage, or a new value.")
	}
	row.Policy, _ = json.Marshal(policy)
	if w.oauth != nil {
		return setOAuth(w.keys, row, w.oauth)
	}
	value := w.value
	if rotates {
		row.Version++
		row.Sealed = w.keys.Seal(valueLabel(*row), value)
		if err := changeSecretExtras(row, func(e *secretExtras) { e.SuppliedBy = w.who.id }); err != nil {
			return err
		}
	} else if row.Sealed == nil {
		return nil
	} else if value, err = w.keys.Open(valueLabel(*row), row.Sealed); err != nil {
		return err
	}
	return policy.checkValue(row.Name, value.Reveal())
}

// ListSecrets returns the project's secrets and the org's, without their values.
func (p *Plane) ListSecrets(ctx context.Context, who Actor, _ *hutchv1.ListSecretsRequest) (*hutchv1.ListSecretsResponse, error) {
	var rows []db.Secret
	err := p.perform(ctx, who, action{name: "secret.list", needs: SecretsRead, intend: func(ctx context.Context, q *db.Queries) (err error) {
		rows, err = q.ListSecrets(ctx, db.ListSecretsParams{OrgID: who.orgID, Project: who.project})
		return err
	}})
	res := &hutchv1.ListSecretsResponse{Secrets: make([]*hutchv1.Secret, len(rows))}
	for i, row := range rows {
		res.Secrets[i], err = secretMessage(row, err)
	}
	return answer(res, err)
}

// DeleteSecret revokes a secret in running sandboxes, and destroys it.
func (p *Plane) DeleteSecret(ctx context.Context, who Actor, req *hutchv1.DeleteSecretRequest) (*hutchv1.DeleteSecretResponse, error) {
	a, place := p.storedSecretAction(ctx, who, "secret.delete", req.Name, req.Scope)
	return answer(&hutchv1.DeleteSecretResponse{}, p.deleteSecret(ctx, who, a, req.Force, func(ctx context.Context, q *db.Queries) (db.Secret, error) {
		return getSecret(ctx, q, place)
	}))
}

func (p *Plane) deleteSecret(ctx context.Context, who Actor, a action, force bool, lock func(context.Context, *db.Queries) (db.Secret, error)) error {
	a.inputs["force"] = force
	var row db.Secret
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if row, err = lock(ctx, q); err != nil {
			return err
		} else if row.Oauth == nil {
			return q.DeleteSecret(ctx, db.DeleteSecretParams{OrgID: row.OrgID, ID: row.ID})
		} else if !who.Can(SecretsManage) {
			return fault.New(fault.PermissionDenied, "deleting an OAuth secret needs the permission %s", SecretsManage)
		}
		row, err = q.StopOAuth(ctx, db.StopOAuthParams{OrgID: row.OrgID, ID: row.ID})
		return err
	}
	a.act = func(ctx context.Context, results details) error {
		unheard := p.announce(ctx, who.orgID)
		if row.Oauth == nil {
			return unheard
		}
		_, err := p.revokeTokens(ctx, row)
		if results["revoked"] = err == nil; err != nil && !force {
			return err
		}
		return cmp.Or(p.queries.DeleteSecret(ctx, db.DeleteSecretParams{OrgID: row.OrgID, ID: row.ID}), unheard)
	}
	return p.perform(ctx, who, a)
}

// secretMessage converts a row, unless the action that loaded it failed.
func secretMessage(row db.Secret, err error) (*hutchv1.Secret, error) {
	if err != nil {
		return nil, err
	}
	policy, err := policyOf(row)
	s := &hutchv1.Secret{
		Name: row.Name, Scope: scopeOf(row.Project), Version: row.Version, Policy: policy.message(), State: "ready", Problem: row.Problem,
		CreatedAt: timestamppb.New(row.CreatedAt), UpdatedAt: timestamppb.New(row.UpdatedAt),
	}
	if row.Problem != "" {
		s.State = "needs_attention"
	} else if row.Sealed == nil {
		s.State = "disconnected"
	}
	if row.Oauth != nil && err == nil {
		var o oauthSettings
		err = json.Unmarshal(row.Oauth, &o)
		s.Oauth = &hutchv1.OAuthClient{AuthorizationUrl: o.AuthorizationURL, TokenUrl: o.TokenURL, RevocationUrl: o.RevocationURL, ClientId: o.ClientID, Scopes: o.Scopes}
	}
	return answer(s, err)
}
