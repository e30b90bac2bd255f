package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/plan"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The kinds of network policy.
const (
	OrgCeiling     = "org_ceiling"
	ProjectCeiling = "project_ceiling"
	DefaultRules   = "default"
)

// policyOwners has whose layer each kind is. A default becomes a sandbox's own rules.
var policyOwners = map[string]string{OrgCeiling: netpolicy.Org, ProjectCeiling: netpolicy.Project, DefaultRules: netpolicy.Sandbox}

// orgPolicy is an org's ceilings, defaults, grants, policies and limits at one epoch. It never changes.
type orgPolicy struct {
	orgID  string
	epoch  int64
	layers map[policyKey]*netpolicy.Layer
	grants []grant
	// inForce has the version of each policy, the system's too.
	inForce map[place]int64
	masks   orgMasker
	// plan has the overrides among its limits.
	plan plan.Plan
	caps map[holder]plan.Limits
}

type policyKey struct{ Project, Kind, Template string }

type grant struct {
	Project string
	Prefix  netip.Prefix
}

func (o *orgPolicy) ceilings(project string) netpolicy.Policy {
	both := netpolicy.Policy{o.layers[policyKey{"", OrgCeiling, ""}], o.layers[policyKey{project, ProjectCeiling, ""}]}
	return slices.DeleteFunc(both, func(l *netpolicy.Layer) bool { return l == nil })
}

// defaultLayer returns nil if no default has been set.
func (o *orgPolicy) defaultLayer(project, template string) *netpolicy.Layer {
	return cmp.Or(o.layers[policyKey{project, DefaultRules, template}], o.layers[policyKey{project, DefaultRules, ""}])
}

func (o *orgPolicy) defaultRules(project, template string) netpolicy.Rules {
	if l := o.defaultLayer(project, template); l != nil {
		return l.Rules
	}
	return netpolicy.Rules{Mode: netpolicy.Allowlist}
}

func (o *orgPolicy) grantsTo(project string) (prefixes []netip.Prefix) {
	for _, g := range o.grants {
		if g.Project == "" || g.Project == project {
			prefixes = append(prefixes, g.Prefix)
		}
	}
	return prefixes
}

// policyCache spares a create the query. An actor knows its org's epoch.
type policyCache struct {
	mu   sync.Mutex
	orgs map[string]*orgPolicy
}

// latest is an epoch that no cached policy has reached.
const latest = math.MaxInt64

// orgPolicy returns an org's policy at that epoch or later.
func (p *Plane) orgPolicy(ctx context.Context, orgID string, epoch int64) (*orgPolicy, error) {
	c := &p.policies
	c.mu.Lock()
	cached := c.orgs[orgID]
	c.mu.Unlock()
	if cached != nil && cached.epoch >= epoch {
		return cached, nil
	}
	row, err := p.queries.GetOrgPolicy(ctx, orgID)
	if err != nil {
		return nil, err
	} else if cached != nil && cached.epoch == row.PolicyEpoch {
		return cached, nil
	}
	o, err := p.parsePolicy(orgID, row)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.orgs == nil || len(c.orgs) >= maxCached {
		c.orgs = map[string]*orgPolicy{}
	}
	if other := c.orgs[orgID]; other == nil || other.epoch < o.epoch {
		c.orgs[orgID] = o
	}
	return o, nil
}

func (p *Plane) parsePolicy(orgID string, row db.GetOrgPolicyRow) (_ *orgPolicy, err error) {
	o := &orgPolicy{orgID: orgID, epoch: row.PolicyEpoch, layers: map[policyKey]*netpolicy.Layer{}, inForce: map[place]int64{}}
	o.masks.hasSecrets = row.HasSecrets
	var versions []struct {
		place
		Version int64
	}
	var stored []struct {
		policyKey
		Rules netpolicy.Rules
	}
	if err := errors.Join(json.Unmarshal(row.Policies, &stored), json.Unmarshal(row.Grants, &o.grants), json.Unmarshal(row.InForce, &versions)); err != nil {
		return nil, err
	}
	for _, v := range versions {
		o.inForce[v.place] = v.Version
	}
	for _, s := range stored {
		if o.layers[s.policyKey], err = netpolicy.Compile(policyOwners[s.Kind], s.Rules); err != nil {
			return nil, err
		}
	}
	if row.Starter {
		for _, prefix := range p.config.StarterGrants {
			o.grants = append(o.grants, grant{Prefix: prefix})
		}
	}
	return o, p.readBounds(o, row)
}

func (o *orgPolicy) message(project string) *hutchv1.NetworkPolicy {
	res := &hutchv1.NetworkPolicy{TemplateDefaults: map[string]*hutchv1.NetworkRules{}, Grants: prefixStrings(o.grantsTo(project))}
	for key, layer := range o.layers {
		switch rules := rulesMessage(layer.Rules); {
		case key.Kind == OrgCeiling:
			res.OrgCeiling = rules
		case key.Project != project:
		case key.Kind == ProjectCeiling:
			res.ProjectCeiling = rules
		case key.Template == "":
			res.ProjectDefault = rules
		default:
			res.TemplateDefaults[key.Template] = rules
		}
	}
	return res
}

func prefixStrings(prefixes []netip.Prefix) (texts []string) {
	for _, prefix := range prefixes {
		texts = append(texts, prefix.String())
	}
	return texts
}

// GetNetworkPolicy returns the ceilings, defaults and grants of the caller's project.
func (p *Plane) GetNetworkPolicy(ctx context.Context, who Actor, _ *hutchv1.GetNetworkPolicyRequest) (res *hutchv1.NetworkPolicy, err error) {
	err = p.perform(ctx, who, action{name: "network.get_policy", needs: OrgRead, act: func(ctx context.Context, _ details) error {
		o, err := p.orgPolicy(ctx, who.orgID, latest)
		if err == nil {
			res = o.message(who.project)
		}
		return err
	}})
	return answer(res, err)
}

// SetNetworkPolicy sets or removes a ceiling or a default.
func (p *Plane) SetNetworkPolicy(ctx context.Context, who Actor, req *hutchv1.SetNetworkPolicyRequest) (res *hutchv1.NetworkPolicy, err error) {
	key := db.DeleteNetworkPolicyParams{OrgID: who.orgID, Project: who.project, Kind: req.Kind, Template: req.Template}
	if req.Kind == OrgCeiling {
		key.Project = ""
	}
	layer, invalidRules := compileRules(policyOwners[req.Kind], req.Rules)
	err = p.perform(ctx, who, action{
		name: "network.set_policy", needs: OrgManage, inputs: details{"kind": req.Kind, "template": req.Template, "rules": rulesDetails(layer)},
		invalid: cmp.Or(checkPolicyKey(req), invalidRules),
		prepare: func(ctx context.Context) error {
			if layer == nil {
				return nil
			}
			return p.checkTemplate(ctx, who, req.Template)
		},
		intend: func(ctx context.Context, q *db.Queries) error {
			if layer == nil {
				return q.DeleteNetworkPolicy(ctx, key)
			}
			rules, _ := json.Marshal(layer.Rules)
			_, err := q.SetNetworkPolicy(ctx, db.SetNetworkPolicyParams{
				OrgID: key.OrgID, Project: key.Project, Kind: key.Kind, Template: key.Template, Rules: rules, Most: limits.NetworkDefaults,
			})
			return whenAbsent(err, fault.New(fault.LimitExceeded, "the project already has default rules for %d templates", limits.NetworkDefaults))
		},
		act: func(ctx context.Context, _ details) error {
			if err := p.announce(ctx, who.orgID); err != nil {
				return err
			}
			o, err := p.orgPolicy(ctx, who.orgID, latest)
			if err == nil {
				res = o.message(who.project)
			}
			return err
		},
	})
	return answer(res, err)
}

func checkPolicyKey(req *hutchv1.SetNetworkPolicyRequest) error {
	switch {
	case policyOwners[req.Kind] == "":
		return invalid("there is no network policy of the kind %.30q", req.Kind).Remedy("Use %s, %s or %s.", OrgCeiling, ProjectCeiling, DefaultRules)
	case req.Template != "" && req.Kind != DefaultRules:
		return invalid("only a default can be a template's")
	case req.Rules != nil && req.Kind != DefaultRules && proto.Size(req.Rules) == 0:
		return invalid("a ceiling without entries needs a mode").Remedy("Give the mode none to allow nothing, or leave the rules out to remove the ceiling.")
	}
	return checkText("template", req.Template, limits.Name)
}
