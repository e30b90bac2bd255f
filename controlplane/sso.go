package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/idp"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// ProviderCallback is the console's path that the installation's provider sends people back to. An org's adds the org's id:
// with one path for all, a tenant's provider could have another's codes brought to it.
const ProviderCallback = "/signin/callback"

func (p *Plane) callbackOf(orgID string) string {
	return strings.TrimSuffix(p.config.PublicURL+ProviderCallback+"/"+orgID, "/")
}

func noProvider() error { return fault.New(fault.ProviderNotFound, "the org has no identity provider") }

func providerFailed(err error) *fault.Error {
	return fault.New(fault.ProviderFailed, "the identity provider can't be used: %v", err)
}

func clientLabel(row db.Provider) string { return "provider " + row.Issuer + " " + row.ClientID }

// discover reaches an org's provider. A tenant chose its address, so that goes through the guard, with the whole org's grants.
func (p *Plane) discover(ctx context.Context, row db.Provider) (*idp.Provider, error) {
	keys, err := p.vault.Org(ctx, row.OrgID)
	if err != nil {
		return nil, err
	}
	clientSecret, err := keys.Open(clientLabel(row), row.Sealed)
	if err != nil {
		return nil, err
	}
	policy, err := p.orgPolicy(ctx, row.OrgID, latest)
	if err != nil {
		return nil, err
	}
	network := p.config.Outbound
	network.SetFleet(p.fleet.Addresses())
	found, err := idp.Discover(ctx, idp.Config{
		Issuer: row.Issuer, ClientID: row.ClientID, ClientSecret: clientSecret, RedirectURL: p.callbackOf(row.OrgID), GroupsClaim: row.GroupsClaim, Offline: true,
		HTTP: idp.NewHTTPClient(network.DialContext(func(addr netip.Addr) error { return network.Check(addr, policy.grantsTo("")) }), network.Roots()),
	})
	if err != nil {
		return nil, providerFailed(err).On("the issuer")
	}
	return found, nil
}

// GetSso returns the org's provider and domains.
func (p *Plane) GetSso(ctx context.Context, who Actor, _ *hutchv1.GetSsoRequest) (res *hutchv1.Sso, err error) {
	err = p.perform(ctx, who, action{name: "org.get_sso", needs: OrgManage, ofOrg: true, transact: func(ctx context.Context, q *db.Queries) (err error) {
		res, err = p.readSso(ctx, q, who.orgID)
		return err
	}})
	return res, err
}

func (p *Plane) readSso(ctx context.Context, q *db.Queries, orgID string) (*hutchv1.Sso, error) {
	row, err := q.GetProvider(ctx, orgID)
	roles, rolesErr := q.ListGroupRoles(ctx, orgID)
	domains, domainsErr := q.ListDomains(ctx, orgID)
	if err := cmp.Or(whenAbsent(err, nil), rolesErr, domainsErr); err != nil {
		return nil, err
	}
	res := &hutchv1.Sso{
		Issuer: row.Issuer, ClientId: row.ClientID, GroupsClaim: row.GroupsClaim, Required: row.Required,
		RedirectUrl: p.callbackOf(orgID), SignInUrl: p.config.PublicURL + "/signin/sso?org=" + orgID,
	}
	for _, r := range roles {
		if r.Name == "" {
			res.DefaultRole = r.Role
		} else {
			res.GroupRoles = append(res.GroupRoles, &hutchv1.GroupRole{Group: r.Name, Role: r.Role})
		}
	}
	for _, d := range domains {
		res.Domains = append(res.Domains, &hutchv1.Domain{Name: d.Name, RecordName: proofName + d.Name, RecordValue: proofValue + d.Proof, VerifiedAt: timestamp(d.VerifiedAt)})
	}
	return res, nil
}

// changeSso performs a change, and undoes it if who could no longer get in: then the org always has an owner who can.
func (p *Plane) changeSso(ctx context.Context, who Actor, a action, change func(context.Context, *db.Queries) error) (res *hutchv1.Sso, err error) {
	a.needs = OrgOwn
	err = p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		if err := change(ctx, q); err != nil {
			return err
		}
		confirmed, err := q.IsConfirmed(ctx, db.IsConfirmedParams{OrgID: who.orgID, AccountID: who.accountID, SessionID: who.sessionID})
		if err != nil {
			return err
		} else if !confirmed {
			return fault.New(fault.LockedOut, "that would lock you out of the org")
		}
		res, err = p.readSso(ctx, q, who.orgID)
		return err
	})
	return answer(res, err)
}

func checkIssuer(issuer string) error {
	const field = "the issuer"
	if err := checkRequired(field, issuer, limits.ProviderSetting); err != nil {
		return err
	} else if err := idp.CheckURL(issuer); err != nil {
		return invalid("%s %v", field, err).Remedy("Copy the issuer's URL from the provider's settings.").On(field)
	} else if strings.Contains(issuer, "?") {
		return invalid("%s has a query", field).On(field)
	}
	return nil
}

// SetProvider stores an org's provider, if that answers.
func (p *Plane) SetProvider(ctx context.Context, who Actor, req *hutchv1.SetProviderRequest) (*hutchv1.Sso, error) {
	row := db.Provider{
		OrgID: who.orgID, Issuer: strings.TrimSuffix(strings.TrimSpace(req.Issuer), "/.well-known/openid-configuration"),
		ClientID: strings.TrimSpace(req.ClientId), GroupsClaim: cmp.Or(strings.TrimSpace(req.GroupsClaim), "groups"),
	}
	clientSecret := strings.TrimSpace(req.ClientSecret)
	same := func(old db.Provider) bool { return old.Issuer == row.Issuer && old.ClientID == row.ClientID }
	return p.changeSso(ctx, who, action{
		name: "org.set_provider", inputs: details{"issuer": row.Issuer, "client_id": row.ClientID, "groups_claim": row.GroupsClaim},
		invalid: cmp.Or(checkIssuer(row.Issuer), checkRequired("the client id", row.ClientID, limits.ProviderSetting),
			checkText("the client secret", clientSecret, limits.ProviderSetting), checkText("the groups claim", row.GroupsClaim, limits.ProviderSetting)),
		prepare: func(ctx context.Context) error {
			old, err := p.queries.GetProvider(ctx, who.orgID)
			keys, keysErr := p.vault.Org(ctx, who.orgID)
			if err := cmp.Or(whenAbsent(err, nil), keysErr, p.countAttempt(ctx, probes(who))); err != nil {
				return err
			}
			if row.Sealed = keys.Seal(clientLabel(row), secret.New(clientSecret)); clientSecret == "" && same(old) {
				row.Sealed = old.Sealed
			}
			_, err = p.discover(ctx, row)
			return err
		},
	}, func(ctx context.Context, q *db.Queries) error {
		old, err := q.GetProvider(ctx, who.orgID)
		if err == nil && !same(old) {
			err = q.ForgetOrgIdentities(ctx, who.orgID)
		}
		if err := whenAbsent(err, nil); err != nil {
			return err
		}
		return q.PutProvider(ctx, db.PutProviderParams{OrgID: row.OrgID, Issuer: row.Issuer, ClientID: row.ClientID, Sealed: row.Sealed, GroupsClaim: row.GroupsClaim})
	})
}

func probes(who Actor) tally {
	return tally{"checks of providers and domains", who.orgID, limits.ProbesByOrg}
}

// DeleteProvider ends the sessions that it opened.
func (p *Plane) DeleteProvider(ctx context.Context, who Actor, _ *hutchv1.DeleteProviderRequest) (*hutchv1.Sso, error) {
	return p.changeSso(ctx, who, action{name: "org.delete_provider"}, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.GetProvider(ctx, who.orgID); err != nil {
			return whenAbsent(err, noProvider())
		} else if err := q.ForgetOrgIdentities(ctx, who.orgID); err != nil {
			return err
		}
		return q.DeleteProvider(ctx, who.orgID)
	})
}

// SetProviderRequired works only for someone whom the provider has confirmed.
func (p *Plane) SetProviderRequired(ctx context.Context, who Actor, req *hutchv1.SetProviderRequiredRequest) (*hutchv1.Sso, error) {
	return p.changeSso(ctx, who, action{name: "org.require_provider", inputs: details{"required": req.Required}}, func(ctx context.Context, q *db.Queries) error {
		_, err := q.SetProviderRequired(ctx, db.SetProviderRequiredParams{OrgID: who.orgID, Required: req.Required})
		return whenAbsent(err, noProvider())
	})
}

// SetGroupRoles maps the provider's groups to roles, none of which has more than who does.
func (p *Plane) SetGroupRoles(ctx context.Context, who Actor, req *hutchv1.SetGroupRolesRequest) (*hutchv1.Sso, error) {
	var rules []db.ListGroupRolesRow
	problem := checkRange("the number of groups", len(req.GroupRoles), 0, limits.GroupRoles)
	for _, r := range req.GroupRoles[:min(len(req.GroupRoles), limits.GroupRoles)] {
		rule := db.ListGroupRolesRow{Name: strings.TrimSpace(r.Group), Role: normalName(r.Role)}
		problem = cmp.Or(problem, checkRequired("a group's name", rule.Name, limits.ProviderSetting), checkRequired("a group's role", rule.Role, limits.Name))
		if problem == nil && slices.ContainsFunc(rules, func(earlier db.ListGroupRolesRow) bool { return earlier.Name == rule.Name }) {
			problem = invalid("the group %q is named twice", rule.Name).Remedy("Give it one role.").On("a group's name")
		}
		rules = append(rules, rule)
	}
	if role := normalName(req.DefaultRole); role == roleOwner {
		problem = cmp.Or(problem, error(invalid("everyone can't be an owner").Remedy("Give that role to a group.").On("the default role")))
	} else if role != "" {
		rules, problem = append(rules, db.ListGroupRolesRow{Role: role}), cmp.Or(problem, checkText("the default role", role, limits.Name))
	}
	var shown []string
	for _, rule := range rules {
		shown = append(shown, fmt.Sprintf("%s=%s", rule.Name, rule.Role))
	}
	return p.changeSso(ctx, who, action{name: "org.set_group_roles", invalid: problem, inputs: details{"groups": shown}}, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.GetProvider(ctx, who.orgID); err != nil {
			return whenAbsent(err, noProvider())
		} else if err := q.ClearGroupRoles(ctx, who.orgID); err != nil {
			return err
		}
		for i, rule := range rules {
			if err := checkRole(ctx, q, who, rule.Role, ""); err != nil {
				return err
			} else if err := q.InsertGroupRole(ctx, db.InsertGroupRoleParams{OrgID: who.orgID, Position: int32(i), Name: rule.Name, Role: rule.Role}); err != nil {
				return err
			}
		}
		return nil
	})
}
