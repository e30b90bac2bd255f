package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// The vault, for clients that know a secret by an id, give it metadata, and give it no policy.

// SecretEntry is a secret without its value.
type SecretEntry struct {
	ID, Name string
	Version  int32
	Metadata map[string]string
	Aliased  bool
	// Alias is told only to those with secrets.write.
	Alias                string
	CreatedAt, UpdatedAt time.Time
}

func secretEntry(who Actor, row db.Secret, err error) (*SecretEntry, error) {
	extras, unreadable := secretExtrasOf(row)
	e := &SecretEntry{
		ID: row.ID, Name: row.Name, Version: row.Version, Metadata: extras.Metadata, Aliased: extras.Alias != "", CreatedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt,
	}
	if who.Can(SecretsWrite) {
		e.Alias = extras.Alias
	}
	return answer(e, cmp.Or(err, unreadable))
}

// NewSecret is a secret of the project that has no hosts, so that only header rules can use it.
type NewSecret struct {
	Name           string
	Value          secret.String
	Metadata       map[string]string
	Aliased        bool
	IdempotencyKey string
}

// AddSecret creates a secret, unless the project has one of that name in any case.
func (p *Plane) AddSecret(ctx context.Context, who Actor, s NewSecret) (*SecretEntry, error) {
	a, place := secretAction(who, "secret.put", SecretsWrite, s.Name, "")
	w := &secretWrite{who: who, value: s.Value, policy: &secretPolicy{Mode: brokered}, adds: true}
	a.inputs["policy"], a.inputs["new_value"] = w.policy, true
	if a.invalid = cmp.Or(checkRequired("value", s.Value.Reveal(), limits.SecretValue), checkSecretMetadata(s.Metadata)); !entryName.MatchString(s.Name) {
		a.invalid = invalid("a secret's name has 1 to 128 letters, digits, hyphens and underscores").On("name")
	}
	var request []byte
	var requests [][]byte
	if s.IdempotencyKey != "" {
		requests = p.config.Keys.Digests("request", fmt.Appendf(nil, "%q %q %q %t", s.IdempotencyKey, who.id, s.Metadata, s.Aliased))
		request = requests[0]
	}
	w.amend = func(ctx context.Context, q *db.Queries, row *db.Secret) (done bool, _ error) {
		stored, err := findSecrets(ctx, q, who, SecretRef{Name: s.Name})
		if err != nil {
			return false, err
		} else if len(stored) > 0 && stored[0].Project != "" {
			if extras, _ := secretExtrasOf(*row); oneOfDigests(extras.Request, requests) {
				return true, nil
			}
			return false, fault.New(fault.NameTaken, "the secret %s already exists", stored[0].Name).Because("A name is unique in its project.").Remedy("Update it, or use another name.")
		}
		return false, changeSecretExtras(row, func(e *secretExtras) {
			if e.Metadata, e.Request = s.Metadata, request; s.Aliased {
				e.Alias = ids.New()
			}
		})
	}
	row, err := p.writeSecret(ctx, a, &place, w)
	return secretEntry(who, row, err)
}

func noSecret(ref SecretRef) error {
	return fault.New(fault.SecretNotFound, "%s was not found", ref)
}

// onSecret starts an action on the secret that ref turns out to mean, which it puts in row and in place.
func (p *Plane) onSecret(who Actor, name string, needs Permission, ref SecretRef) (_ action, row *db.Secret, place *db.GetSecretParams) {
	row, place = new(db.Secret), new(db.GetSecretParams)
	return action{
		name: name, needs: needs, inputs: details{},
		prepare: func(ctx context.Context) error {
			stored, err := findSecrets(ctx, p.queries, who, ref)
			found := false
			if *row, found = ref.among(stored); err != nil || !found {
				return cmp.Or(err, noSecret(ref))
			} else if needs != SecretsRead && row.Project == "" && !who.CanEverywhere(SecretsManage) {
				return lacks("changing the org's secret "+row.Name, SecretsManage)
			}
			*place = db.GetSecretParams{OrgID: row.OrgID, Project: row.Project, Name: row.Name}
			return nil
		},
		resolve: func(a *action) { a.inputs["name"], a.inputs["scope"] = row.Name, scopeOf(row.Project) },
	}, row, place
}

// RotateSecret gives a secret a new value, and keeps its policy. It replaces the metadata unless that is nil.
func (p *Plane) RotateSecret(ctx context.Context, who Actor, ref SecretRef, value secret.String, metadata map[string]string) (*SecretEntry, error) {
	a, found, place := p.onSecret(who, "secret.put", SecretsWrite, ref)
	a.invalid, a.inputs["new_value"] = cmp.Or(checkRequired("value", value.Reveal(), limits.SecretValue), checkSecretMetadata(metadata)), true
	row, err := p.writeSecret(ctx, a, place, &secretWrite{who: who, value: value, amend: func(_ context.Context, _ *db.Queries, row *db.Secret) (bool, error) {
		if row.ID != found.ID {
			return false, noSecret(ref)
		} else if metadata == nil {
			return false, nil
		}
		return false, changeSecretExtras(row, func(e *secretExtras) { e.Metadata = metadata })
	}})
	return secretEntry(who, row, err)
}

// RemoveSecret is DeleteSecret by any ref.
func (p *Plane) RemoveSecret(ctx context.Context, who Actor, ref SecretRef) error {
	a, found, place := p.onSecret(who, "secret.delete", SecretsWrite, ref)
	return p.deleteSecret(ctx, who, a, false, func(ctx context.Context, q *db.Queries) (db.Secret, error) {
		row, err := getSecret(ctx, q, *place)
		if err == nil && row.ID != found.ID {
			err = noSecret(ref)
		}
		return row, err
	})
}

// FindSecret is a list of one.
func (p *Plane) FindSecret(ctx context.Context, who Actor, ref SecretRef) (*SecretEntry, error) {
	a, row, _ := p.onSecret(who, "secret.list", SecretsRead, ref)
	err := p.perform(ctx, who, a)
	return secretEntry(who, *row, err)
}

// PageSecrets lists those that the project can use, the newest first.
func (p *Plane) PageSecrets(ctx context.Context, who Actor, size int32, token string) (entries []*SecretEntry, next string, _ error) {
	at, invalidPage := parsePage(size, token)
	var rows []db.Secret
	err := p.perform(ctx, who, action{name: "secret.list", needs: SecretsRead, invalid: invalidPage, intend: func(ctx context.Context, q *db.Queries) (err error) {
		rows, err = q.PageSecrets(ctx, db.PageSecretsParams{OrgID: who.orgID, Project: who.project, BeforeTime: at.beforeTime, BeforeID: at.beforeID, Most: at.size + 1})
		return err
	}})
	if err != nil {
		return nil, "", err
	}
	rows, next = cutPage(at, rows, func(row db.Secret) (time.Time, string) { return row.CreatedAt, row.ID })
	entries = make([]*SecretEntry, len(rows))
	for i, row := range rows {
		entries[i], err = secretEntry(who, row, err)
	}
	return entries, next, err
}
