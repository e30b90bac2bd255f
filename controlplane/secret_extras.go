package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
)

const secretExtrasVersion = 1

// secretExtras are what a secret has for another protocol's clients, which give it no hosts.
type secretExtras struct {
	Version int `json:"version"`
	// SuppliedBy is the credential that gave the current value, and so knows it.
	SuppliedBy string `json:"supplied_by,omitempty"`
	// Alias is random. If it is set, a header rule finds the secret by nothing else.
	Alias    string            `json:"alias,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Request is the digest of the one that created it, if that had an idempotency key.
	Request []byte `json:"request,omitempty"`
}

func secretExtrasOf(row db.Secret) (e secretExtras, err error) {
	if row.Extras == nil {
		return e, nil
	} else if err = json.Unmarshal(row.Extras, &e); err == nil && e.Version != secretExtrasVersion {
		err = fmt.Errorf("a secret's extras have the version %d", e.Version)
	}
	return e, err
}

func changeSecretExtras(row *db.Secret, change func(*secretExtras)) error {
	e, err := secretExtrasOf(*row)
	if err != nil {
		return err
	}
	e.Version = secretExtrasVersion
	change(&e)
	row.Extras, err = json.Marshal(e)
	return err
}

func checkSecretMetadata(metadata map[string]string) error {
	size, err := 0, checkRange("the number of entries in metadata", len(metadata), 0, limits.SecretMetadata)
	for key, value := range metadata {
		size += len(key) + len(value)
		err = cmp.Or(err, checkRequired("a key of metadata", key, limits.SecretMetadataKey), checkText("a value of metadata", value, limits.SecretMetadataValue))
	}
	return cmp.Or(err, checkRange("the size of metadata", size, 0, limits.SecretMetadataBytes))
}

// entryName is what a secret that needs no variable can be called.
var entryName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

// SecretRef is one way to find a secret. A name matches in any case.
type SecretRef struct {
	ID    string `json:"-"`
	Name  string `json:"name"`
	Alias string `json:"-"`
}

// String leaves out an alias, which is kept like a credential.
func (ref SecretRef) String() string {
	if ref.Alias != "" {
		return "a secret by a randomized placeholder"
	}
	return fmt.Sprintf("the secret %.130q", cmp.Or(ref.Name, ref.ID))
}

// findSecrets returns the project's and the org's that any of the refs could mean.
func findSecrets(ctx context.Context, q *db.Queries, who Actor, refs ...SecretRef) ([]db.Secret, error) {
	params := db.FindSecretsParams{OrgID: who.orgID, Project: who.project}
	for _, ref := range refs {
		if entryName.MatchString(ref.ID + ref.Name + ref.Alias) {
			params.Names, params.Ids, params.Aliases = append(params.Names, strings.ToLower(ref.Name)), append(params.Ids, ref.ID), append(params.Aliases, ref.Alias)
		}
	}
	if params.Names == nil {
		return nil, nil
	}
	return q.FindSecrets(ctx, params)
}

// among prefers the project's secret to the org's, and then the name as it is spelt.
func (ref SecretRef) among(stored []db.Secret) (best db.Secret, found bool) {
	for _, row := range stored {
		extras, _ := secretExtrasOf(row)
		matches := row.ID == ref.ID || strings.EqualFold(row.Name, ref.Name) || ref.Alias != "" && extras.Alias == ref.Alias
		if matches && (!found || row.Project == best.Project && row.Name == ref.Name) {
			best, found = row, true
		}
	}
	return best, found
}

// checkStoredName is checkSecretName, but for a name that is no variable's and that a secret has.
func (p *Plane) checkStoredName(ctx context.Context, who Actor, name string) error {
	notVariable := checkSecretName(name)
	if notVariable == nil {
		return nil
	}
	stored, err := findSecrets(ctx, p.queries, who, SecretRef{Name: name})
	if err != nil || slices.ContainsFunc(stored, func(row db.Secret) bool { return row.Name == name }) {
		return err
	}
	return notVariable
}
