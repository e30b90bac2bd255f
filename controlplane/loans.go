package controlplane

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// loan is a secret that a sandbox has, as its row stores it.
type loan struct {
	Name        string `json:"name"`
	Placeholder string `json:"placeholder"`
	// SecretID is the vault's secret, which is looked up only within the sandbox's org. By is the credential that
	// asked for it, and Manager means that this needed no place among the permitted keys.
	SecretID string `json:"secret_id,omitempty"`
	By       string `json:"by,omitempty"`
	Manager  bool   `json:"manager,omitempty"`
	// Injected means that it has no variable and no placeholder, and is only for header rules.
	Injected bool `json:"injected,omitempty"`
	// These are an inline secret's. A header rule is stored as one, whose policy has no hosts.
	Inline *secretPolicy `json:"inline,omitempty"`
	Header *HeaderRule   `json:"header,omitempty"`
	Sealed []byte        `json:"sealed,omitempty"`

	// value is an inline one's, during the call that passes it.
	value secret.String
}

func (l loan) message() *hutchv1.LentSecret {
	return &hutchv1.LentSecret{Name: l.Name, Placeholder: l.Placeholder, Inline: l.Inline.message()}
}

// check is for an inline secret, once its policy is known.
func (l loan) check() error {
	if l.SecretID != "" || l.Header != nil {
		return nil
	} else if l.Inline == nil {
		return errNoHosts()
	}
	return l.Inline.checkValue(l.Name, l.value.Reveal())
}

func (l loan) sameVariable(other loan) bool { return l.Name == other.Name && !other.ofHeaderRules() }

// checkLent counts the loans that are variables.
func checkLent(loans []loan) error {
	return checkRange("the number of secrets", len(slices.DeleteFunc(slices.Clone(loans), loan.ofHeaderRules)), 0, limits.LentSecrets)
}

func inlineLabel(sandboxID, name string) string { return "inline " + sandboxID + " " + name }

func loanDetails(loans ...*hutchv1.SecretLoan) (all []details) {
	for _, l := range loans {
		all = append(all, details{"name": l.GetName(), "inline": l.GetValue() != "", "policy": l.GetPolicy()})
	}
	return all
}

func checkLoans(loans []*hutchv1.SecretLoan, env map[string]string) error {
	if err := checkRange("the number of secrets", len(loans), 0, limits.LentSecrets); err != nil {
		return err
	}
	for i, l := range loans {
		_, invalidPolicy := parseSecretPolicy(l.GetPolicy())
		if err := cmp.Or(checkSecretName(l.GetName()), invalidPolicy); err != nil {
			return err
		}
		_, inEnv := env[l.Name]
		switch {
		case inEnv || slices.ContainsFunc(loans[:i], func(other *hutchv1.SecretLoan) bool { return other.Name == l.Name }):
			return invalid("%s is named twice among the env and the secrets", l.Name)
		case l.Value == "" && l.Policy != nil:
			return invalid("the inline secret %s has no value", l.Name).Remedy("Give it one. To lend a secret from the vault, give only its name.")
		case len(l.Policy.GetKeys()) > 0:
			return invalid("an inline secret has no permitted keys")
		}
	}
	return nil
}

// borrow returns the loans that checkLoans has passed, if who may have them. Each must still pass its check.
func (p *Plane) borrow(ctx context.Context, who Actor, sandboxID string, wanted []*hutchv1.SecretLoan) (loans []loan, err error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	names := make([]string, len(wanted))
	for i, w := range wanted {
		names[i] = w.Name
	}
	stored, err := p.queries.ListSecrets(ctx, db.ListSecretsParams{OrgID: who.orgID, Project: who.project, Names: names})
	if err != nil {
		return nil, err
	}
	for _, w := range wanted {
		// Derived, so that it is the same after a withdrawal.
		l := loan{Name: w.Name, Placeholder: "hutch_secret_" + hex.EncodeToString(p.config.Keys.Steady().Digest("placeholder", []byte(sandboxID+w.Name))[1:17])}
		if w.Value == "" {
			l.SecretID, err = choose(who, w.Name, stored)
			l.By, l.Manager = who.id, slices.ContainsFunc(stored, func(row db.Secret) bool { return row.ID == l.SecretID && who.manages(row) })
		} else {
			err = p.sealInline(ctx, who.orgID, sandboxID, &l, w)
		}
		if err != nil {
			return nil, err
		}
		loans = append(loans, l)
	}
	return loans, nil
}

func (p *Plane) sealInline(ctx context.Context, orgID, sandboxID string, l *loan, w *hutchv1.SecretLoan) error {
	keys, err := p.vault.Org(ctx, orgID)
	if err != nil {
		return err
	}
	l.value = secret.New(w.Value)
	l.Sealed = keys.Seal(inlineLabel(sandboxID, l.Name), l.value)
	l.Inline, err = parseSecretPolicy(w.Policy)
	return err
}

// choose returns the id of the first secret of that name.
func choose(who Actor, name string, stored []db.Secret) (string, error) {
	i := slices.IndexFunc(stored, func(row db.Secret) bool { return row.Name == name })
	if i < 0 {
		return "", fault.New(fault.SecretNotFound, "there is no secret %s", name)
	} else if policy, err := policyOf(stored[i]); err == nil && policy.hostless() {
		return "", fault.New(fault.SecretNotReady, "the secret %s has no hosts", name).
			Because("Until it has, only the network rules of E2B's clients can send it.").Remedy("Have an owner or an admin name its hosts.")
	}
	return stored[i].ID, cmp.Or(checkUser(who, stored[i]), checkConnected(stored[i]))
}

func checkConnected(row db.Secret) error {
	if row.Sealed == nil {
		return fault.New(fault.SecretNotReady, "the secret %s is not connected", row.Name)
	}
	return nil
}

// manages reports whether the actor could widen a secret's policy, and so needs no place in it.
func (a Actor) manages(row db.Secret) bool {
	return a.CanEverywhere(SecretsManage) || row.Project != "" && a.Can(SecretsManage)
}

func checkUser(who Actor, row db.Secret) error {
	policy, err := policyOf(row)
	if err != nil || who.manages(row) || policy.permits(row, who.id) {
		return err
	} else if len(policy.Keys) == 0 {
		return fault.New(fault.SecretForbidden, "the secret %s has no hosts, so it is only for the credential that supplied its value", row.Name).
			Because("Another could send it anywhere, and so read it. Nor may another act in a sandbox that has it.").
			Remedy("Use that credential, or have an owner or an admin give the secret hosts or keys.")
	}
	return fault.New(fault.SecretForbidden, "this credential is not among the keys that may use the secret %s", row.Name).
		Because("Nor may it act in a sandbox that has the secret.").Remedy("Use a permitted key, or have an owner or an admin add this one.")
}

// secretsOf returns the vault's secrets that loans are of, by id.
func secretsOf(ctx context.Context, q *db.Queries, orgID string, loans []loan) (map[string]db.Secret, error) {
	var ids []string
	for _, l := range loans {
		if l.SecretID != "" {
			ids = append(ids, l.SecretID)
		}
	}
	if ids == nil {
		return nil, nil
	}
	rows, err := q.ListSecretsByID(ctx, db.ListSecretsByIDParams{OrgID: orgID, Ids: slices.Compact(slices.Sorted(slices.Values(ids)))})
	byID := map[string]db.Secret{}
	for _, row := range rows {
		byID[row.ID] = row
	}
	return byID, err
}

// checkBorrower keeps a credential from using a secret that is not for it through a sandbox that another has lent it to.
func checkBorrower(ctx context.Context, q *db.Queries, who Actor, row db.Sandbox) error {
	var loans []loan
	if err := json.Unmarshal(row.Loans, &loans); err != nil || who.CanEverywhere(SecretsManage) {
		return err
	}
	secrets, err := secretsOf(ctx, q, row.OrgID, slices.DeleteFunc(loans, func(l loan) bool { return l.By == who.id }))
	for _, stored := range secrets {
		err = cmp.Or(err, checkUser(who, stored))
	}
	return err
}

// LendSecret gives a running sandbox a secret, or replaces the one of that name.
func (p *Plane) LendSecret(ctx context.Context, who Actor, req *hutchv1.LendSecretRequest) (*hutchv1.LentSecret, error) {
	wanted := []*hutchv1.SecretLoan{req.Secret}
	var l loan
	err := p.changeEgress(ctx, who, action{
		name: "secret.lend", needs: SandboxManage, sandbox: req.SandboxId, inputs: loanDetails(req.Secret)[0], invalid: checkLoans(wanted, nil),
		prepare: func(ctx context.Context) error {
			loans, err := p.borrow(ctx, who, req.SandboxId, wanted)
			if err == nil {
				l = loans[0]
			}
			return err
		},
	}, func(e *sandboxEgress) error {
		i := slices.IndexFunc(e.loans, l.sameVariable)
		if i < 0 {
			i, e.loans = len(e.loans), append(e.loans, l)
		} else if l.SecretID == "" {
			l.Inline = cmp.Or(l.Inline, e.loans[i].Inline)
		}
		l.Placeholder = e.loans[i].Placeholder
		e.loans[i] = l
		return cmp.Or(l.check(), checkLent(e.loans))
	})
	return answer(l.message(), err)
}

// WithdrawSecret takes a secret from a running sandbox.
func (p *Plane) WithdrawSecret(ctx context.Context, who Actor, req *hutchv1.WithdrawSecretRequest) (*hutchv1.WithdrawSecretResponse, error) {
	return answer(&hutchv1.WithdrawSecretResponse{}, p.changeEgress(ctx, who, action{
		name: "secret.withdraw", needs: SandboxManage, sandbox: req.SandboxId, inputs: details{"name": req.Name}, invalid: p.checkStoredName(ctx, who, req.Name),
	}, func(e *sandboxEgress) error {
		had := len(e.loans)
		if e.loans = slices.DeleteFunc(e.loans, func(l loan) bool { return l.Name == req.Name }); len(e.loans) == had {
			return fault.New(fault.SecretNotFound, "the sandbox has no secret %s", req.Name)
		}
		return nil
	}))
}
