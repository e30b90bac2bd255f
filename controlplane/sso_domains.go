package controlplane

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A domain's TXT record is at proofName and the domain, and holds proofValue and the org's own proof.
const proofName, proofValue = "_hutch.", "hutch-domain="

var domainName = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,62}\.)+[a-z][a-z0-9-]{1,62}$`)

// parseDomain returns a name as DNS has it.
func parseDomain(text string) (string, error) {
	const field, longest = "the domain", 253 - len(proofName)
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "@"), ".")
	if err := checkRequired(field, text, limits.ProviderSetting); err != nil {
		return "", err
	}
	name, err := idna.Lookup.ToASCII(text)
	if err != nil || len(name) > longest || !domainName.MatchString(name) {
		return "", invalid("%q is not a domain", text).Remedy("Write what follows the @ in your addresses, as in example.com.").On(field)
	}
	return name, nil
}

// domainOf returns an address's domain, or "". It maps no letter to a look-alike, as a mail server wouldn't.
func domainOf(email string) string {
	name, err := idna.Punycode.ToASCII(email[strings.LastIndex(email, "@")+1:])
	if err != nil {
		return ""
	}
	return name
}

func noDomain(name string) error {
	return fault.New(fault.DomainNotFound, "the org has no domain %s", name)
}

// AddDomain claims a domain, which counts for nothing until it is verified.
func (p *Plane) AddDomain(ctx context.Context, who Actor, req *hutchv1.AddDomainRequest) (*hutchv1.Sso, error) {
	name, err := parseDomain(req.Name)
	return p.changeSso(ctx, who, action{name: "org.add_domain", invalid: err, inputs: details{"domain": name}}, func(ctx context.Context, q *db.Queries) error {
		if err := q.InsertDomain(ctx, db.InsertDomainParams{OrgID: who.orgID, Name: name, Proof: ids.New()}); err != nil {
			return err
		}
		all, err := q.ListDomains(ctx, who.orgID)
		if err != nil {
			return err
		}
		return checkRange("the number of domains", len(all), 0, limits.Domains)
	})
}

// VerifyDomain looks for the org's proof in DNS. A domain that another org has proved moves only once that one's record is gone.
func (p *Plane) VerifyDomain(ctx context.Context, who Actor, req *hutchv1.VerifyDomainRequest) (*hutchv1.Sso, error) {
	name, err := parseDomain(req.Name)
	taken := fault.New(fault.DomainUnverified, "another org has verified %s", name).
		Because("A domain belongs to one org.").Remedy("Remove it from that org, or remove that org's TXT record at %s.", proofName+name)
	var proof string
	var records []string
	var former db.FindDomainOwnerRow
	proved := func(proof string) bool {
		return slices.ContainsFunc(records, func(record string) bool { return strings.EqualFold(strings.Trim(record, `" `), proofValue+proof) })
	}
	return p.changeSso(ctx, who, action{
		name: "org.verify_domain", invalid: err, inputs: details{"domain": name},
		prepare: func(ctx context.Context) error {
			all, err := p.queries.ListDomains(ctx, who.orgID)
			i := slices.IndexFunc(all, func(d db.Domain) bool { return d.Name == name })
			if err != nil {
				return err
			} else if i < 0 {
				return noDomain(name)
			} else if err := p.countAttempt(ctx, probes(who)); err != nil {
				return err
			}
			if records, err = p.config.Outbound.TXT(ctx, proofName+name); err != nil {
				return fault.New(fault.DomainUnverified, "%s can't be looked up: %s", proofName+name, outbound.Explain(err))
			} else if proof = all[i].Proof; !proved(proof) {
				return fault.New(fault.DomainUnverified, "%s has no TXT record %s", proofName+name, proofValue+proof)
			}
			return nil
		},
		// The org that loses the domain learns why from its own trail.
		act: func(ctx context.Context, _ details) error {
			if former.OrgID == "" || former.OrgID == who.orgID || former.Deleted {
				return nil
			}
			return p.perform(ctx, system(former.OrgID, DefaultProject), action{name: "org.lose_domain", needs: OrgOwn, ofOrg: true, inputs: details{"domain": name}})
		},
	}, func(ctx context.Context, q *db.Queries) (err error) {
		if former, err = q.FindDomainOwner(ctx, name); err == nil && former.OrgID != who.orgID {
			if !former.Deleted && proved(former.Proof) {
				return taken
			} else if err = q.SetDomainVerified(ctx, db.SetDomainVerifiedParams{OrgID: former.OrgID, Name: name, Proof: former.Proof}); err == nil {
				err = q.LapseIdentities(ctx, db.LapseIdentitiesParams{OrgID: former.OrgID, Domain: name})
			}
		}
		if err = whenAbsent(err, nil); err == nil {
			err = q.SetDomainVerified(ctx, db.SetDomainVerifiedParams{OrgID: who.orgID, Name: name, Proof: proof, Verified: true})
		}
		if violation(err).Code == uniqueViolation {
			return taken
		}
		return err
	})
}

// RemoveDomain also withdraws the provider's word for everyone at it.
func (p *Plane) RemoveDomain(ctx context.Context, who Actor, req *hutchv1.RemoveDomainRequest) (*hutchv1.Sso, error) {
	name, err := parseDomain(req.Name)
	return p.changeSso(ctx, who, action{name: "org.remove_domain", invalid: err, inputs: details{"domain": name}}, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.DeleteDomain(ctx, db.DeleteDomainParams{OrgID: who.orgID, Name: name}); err != nil {
			return whenAbsent(err, noDomain(name))
		}
		return q.LapseIdentities(ctx, db.LapseIdentitiesParams{OrgID: who.orgID, Domain: name})
	})
}
