package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/idp"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

// believe returns the address that a provider gives for someone, if it is one that the provider may speak for.
func believe(ctx context.Context, q *db.Queries, orgID string, person idp.Person) (string, error) {
	email := normalEmail(person.Email)
	// In lower case, the Kelvin sign is a k, and so somebody else's address.
	folds := strings.ContainsFunc(person.Email, func(r rune) bool { return r > unicode.MaxASCII && unicode.ToLower(r) <= unicode.MaxASCII })
	if folds || checkEmail(email) != nil {
		return "", fault.New(fault.ProviderRefused, "the identity provider gave no email address for you")
	} else if !person.EmailVerified {
		return "", fault.New(fault.ProviderRefused, "the identity provider has not verified %s", email).Remedy("Verify the address there, and try again.")
	} else if orgID == "" {
		return email, nil
	}
	owner, err := q.FindDomainOwner(ctx, domainOf(email))
	if err := whenAbsent(err, nil); err != nil {
		return "", err
	} else if owner.OrgID != orgID {
		return "", fault.New(fault.ProviderRefused, "%s is not at a domain that the org has verified", email).
			Remedy("Sign in with your work address, or ask an owner of the org to verify this domain.")
	}
	return email, nil
}

// holdRealm keeps an org's provider, domains and members as they are, and makes sure that they still allow what was decided.
func holdRealm(ctx context.Context, q *db.Queries, r realm, person idp.Person) error {
	if r.OrgID == "" {
		return nil
	} else if err := q.LockMembers(ctx, r.OrgID); err != nil {
		return err
	}
	now, err := q.GetProvider(ctx, r.OrgID)
	if err != nil || now.Issuer != r.Issuer || now.ClientID != r.ClientID {
		return cmp.Or(whenAbsent(err, nil), spentTicket(forProvider))
	}
	_, err = believe(ctx, q, r.OrgID, person)
	return err
}

// roleChange is a member's role before and after.
type roleChange struct{ from, to string }

func (c roleChange) note(results details) {
	if c.from != c.to {
		results["old_role"], results["role"] = c.from, c.to
	}
}

// decideRole returns the role that someone has by an org's provider.
//
// While no group has a role, members keep theirs, and a newcomer gets their invitation's or the default. Once one has, the
// groups decide for everyone but owners. They decide for owners too if a group makes owners, and another can still get in.
func decideRole(ctx context.Context, q *db.Queries, orgID string, account db.Account, groups []string) (c roleChange, err error) {
	rules, err := q.ListGroupRoles(ctx, orgID)
	if err != nil {
		return c, err
	}
	standing, err := q.GetStanding(ctx, db.GetStandingParams{OrgID: orgID, AccountID: account.ID, Email: account.Email})
	if err != nil {
		return c, err
	}
	if standing.InvitedAs != "" && checkInviter(ctx, q, orgID, standing.InvitedBy, standing.InvitedAs) != nil {
		standing.InvitedAs = ""
	}
	c.from = standing.Role
	var byGroups, makesOwners bool
	for _, rule := range rules {
		byGroups, makesOwners = byGroups || rule.Name != "", makesOwners || rule.Role == roleOwner
		if rule.Name == "" || slices.Contains(groups, rule.Name) {
			c.to = cmp.Or(c.to, rule.Role)
		}
	}
	switch {
	case !byGroups:
		c.to = cmp.Or(c.from, standing.InvitedAs, c.to)
	case c.from == roleOwner && (!makesOwners || !standing.OtherOwner || standing.Operator):
		c.to = roleOwner
	}
	if c.to == "" {
		return c, fault.New(fault.ProviderRefused, "the org gives you no role").
			Because("You are in none of the groups that it knows, and it has no role for everyone else.").Remedy("Ask an owner of the org.")
	} else if c.from == "" {
		err = checkRange("the number of members", int(standing.Members)+1, 0, limits.Members)
	}
	return c, err
}

// settleRole makes someone a member with the role that they have by an org's provider.
func settleRole(ctx context.Context, q *db.Queries, orgID string, account db.Account, groups []string) (c roleChange, err error) {
	if orgID == "" {
		return c, nil
	} else if c, err = decideRole(ctx, q, orgID, account, groups); err != nil || c.from == c.to {
		return c, err
	}
	return c, q.PutProvidedMember(ctx, db.PutProvidedMemberParams{OrgID: orgID, AccountID: account.ID, Email: account.Email, Role: c.to})
}

func identityParams(i db.Identity, email string) db.PutIdentityParams {
	return db.PutIdentityParams{
		ID: i.ID, Realm: i.Realm, Issuer: i.Issuer, Subject: i.Subject, AccountID: i.AccountID, Domain: domainOf(email),
		HoldsSeconds: limits.Confirmation.Seconds(), AgainSeconds: limits.ConfirmEvery.Seconds(),
	}
}

func refreshLabel(subject string) string { return "refresh token " + subject }

// sealRefresh returns nil if there is no token.
func (p *Plane) sealRefresh(ctx context.Context, orgID, subject string, refresh secret.String) ([]byte, error) {
	keys, err := p.vault.Org(ctx, orgID)
	if err != nil || refresh.Reveal() == "" {
		return nil, err
	}
	return keys.Seal(refreshLabel(subject), refresh), nil
}
