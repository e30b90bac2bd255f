package controlplane

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/netpolicy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// bundler makes the bundles of one org's sandboxes.
type bundler struct {
	policy  *orgPolicy
	secrets map[string]db.Secret
	keys    func() (*vault.Org, error)
	// govern adds the policies, and returns the domains whose TLS they open.
	govern func(*nodev1.Bundle, db.Sandbox) ([]string, error)
}

// bundles returns what nodes decide these sandboxes' egress by. The secrets are read after the policy, so a bundle is
// never older than its version says.
func (p *Plane) bundles(ctx context.Context, policy *orgPolicy, rows ...db.Sandbox) (all map[string]*nodev1.Bundle, err error) {
	b := bundler{policy: policy, keys: sync.OnceValues(func() (*vault.Org, error) { return p.vault.Org(ctx, policy.orgID) })}
	b.govern = func(bundle *nodev1.Bundle, row db.Sandbox) ([]string, error) {
		return p.addPolicies(ctx, policy, bundle, row)
	}
	states, loans := make([]sandboxEgress, len(rows)), []loan(nil)
	for i, row := range rows {
		if states[i], err = egressOf(row); err != nil {
			return nil, err
		}
		loans = append(loans, states[i].loans...)
	}
	if b.secrets, err = secretsOf(ctx, p.queries, policy.orgID, loans); err != nil {
		return nil, err
	}
	all = map[string]*nodev1.Bundle{}
	var failure error
	for i, row := range rows {
		all[row.ID], err = b.bundle(row, states[i])
		failure = cmp.Or(failure, err)
	}
	return all, failure
}

// bundle returns one even with an error. That has the rules and no secret, so that a revocation holds without the org's keys.
func (b *bundler) bundle(row db.Sandbox, state sandboxEgress) (*nodev1.Bundle, error) {
	bundle := &nodev1.Bundle{Version: row.NetworkVersion + b.policy.epoch, Grants: prefixStrings(b.policy.grantsTo(row.Project))}
	own, failure := netpolicy.Compile(netpolicy.Sandbox, state.rules)
	if failure != nil {
		return bundle, failure
	}
	// Without its policies it gets no rules, and so reaches nothing.
	opened, failure := b.govern(bundle, row)
	if failure != nil {
		bundle.Partial = true
		return bundle, failure
	}
	policy := slices.Concat(b.policy.ceilings(row.Project), b.policy.boundsOn(row.Project, row.CreatedBy).egressCeiling(own), netpolicy.Policy{own})
	for _, l := range policy {
		bundle.Layers = append(bundle.Layers, &nodev1.Layer{Owner: l.Owner, Rules: rulesMessage(l.Rules), Note: l.Rules.Note})
	}
	injected, failure := b.addInjections(bundle, row.ID, state.loans)
	domains := slices.Concat(policy.HTTPDomains(), opened, injected)
	for _, l := range state.loans {
		if l.Header != nil {
			continue
		}
		message, err := b.loan(row, l, state.loans)
		_, hosts, hostsErr := netpolicy.ParseHosts(message.Hosts)
		for _, host := range hosts {
			domains = append(domains, host.Domain())
		}
		bundle.Loans, failure = append(bundle.Loans, message), cmp.Or(failure, err, hostsErr)
	}
	if len(domains) > 0 {
		keys, err := b.keys()
		if err == nil {
			bundle.Issuer, err = keys.Issue(slices.Compact(slices.Sorted(slices.Values(domains))))
		}
		if err != nil {
			bundle.Issuer, failure = nil, err
		}
	}
	bundle.Partial = failure != nil
	return bundle, failure
}

// loan has no value if its secret is gone, or no longer for whoever borrowed it.
func (b *bundler) loan(row db.Sandbox, l loan, all []loan) (*nodev1.Loan, error) {
	message := &nodev1.Loan{Name: l.Name, Placeholder: l.Placeholder, Injected: l.Injected}
	policy, label, sealed := l.Inline, inlineLabel(row.ID, l.Name), l.Sealed
	if l.SecretID != "" {
		stored := b.secrets[l.SecretID]
		if stored.Sealed == nil {
			return message, nil
		}
		var err error
		if policy, err = policyOf(stored); err != nil || !l.Manager && !policy.permits(stored, l.By) {
			return message, err
		}
		// Whoever may use a secret without hosts could have its value, and so may choose them.
		if hosts, headers := placesOf(l.Name, all); l.Injected && len(policy.Hosts) == 0 {
			if policy.Mode, policy.Hosts = brokered, hosts; len(policy.Headers) == 0 {
				policy.Headers = headers
			}
		}
		label, sealed = valueLabel(stored), stored.Sealed
	}
	keys, err := b.keys()
	if err != nil {
		return message, err
	}
	value, err := keys.Open(label, sealed)
	if message.Value, message.Delivered = value.Reveal(), err == nil && policy.Mode == delivered; policy.Mode == brokered {
		message.Hosts, message.Headers, message.Query = policy.Hosts, policy.Headers, policy.Query
	}
	return message, err
}

// push sends bundles to the nodes of an org's sandboxes: the given ones, or else all.
func (p *Plane) push(ctx context.Context, orgID string, ids ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	policy, err := p.orgPolicy(ctx, orgID, latest)
	if err != nil {
		return err
	}
	rows, err := p.queries.ListEgressSandboxes(ctx, db.ListEgressSandboxesParams{OrgID: orgID, Ids: ids})
	if err == nil {
		// Here, as whatever changes a limit outdates the bundles too.
		err = p.fitRuns(ctx, policy, rows)
	}
	if err != nil {
		return err
	}
	bundles, failure := p.bundles(ctx, policy, rows...)
	if bundles == nil {
		return failure
	}
	byNode := map[string]map[string]*nodev1.Bundle{}
	for _, row := range rows {
		if byNode[row.Node] == nil {
			byNode[row.Node] = map[string]*nodev1.Bundle{}
		}
		byNode[row.Node][row.ID] = bundles[row.ID]
	}
	var group errgroup.Group
	for name, bundles := range byNode {
		group.Go(func() error {
			node, err := p.fleet.Node(name)
			if err != nil || ids == nil && !node.Up() {
				return err
			}
			return node.SetEgress(ctx, bundles)
		})
	}
	return cmp.Or(group.Wait(), failure)
}

// announce is push for a caller who has just stored a change. A node that misses it gets it from syncEgress.
func (p *Plane) announce(ctx context.Context, orgID string, ids ...string) error {
	if err := p.push(ctx, orgID, ids...); err != nil {
		return fault.From(err).Because("The change is stored, and holds in a sandbox as soon as its node has it. Until then the old state does.")
	}
	return nil
}

// syncEgress renews a node's lease, and sends it the bundles that it lacks. The database is read first:
// a replica that can't read it must not keep old rules alive. It has not settled while a sandbox has yet to start there.
func (p *Plane) syncEgress(ctx context.Context, node *fleet.Node, questions *repairs) (settled bool, err error) {
	wanted, err := p.queries.ListBundleVersions(ctx, node.Name)
	if err != nil {
		return true, err
	}
	status, err := p.syncLease(ctx, node)
	if err != nil {
		return true, err
	}
	orgs := map[string]string{}
	for _, row := range wanted {
		orgs[row.ID] = row.OrgID
	}
	for _, q := range status.Questions {
		questions.startSized(ctx, orgs[q.SandboxId], q.SandboxId+q.Id, 2*proto.Size(q), func() error { return p.answerQuestion(ctx, node, q) })
	}
	stale, settled := map[string][]string{}, true
	for _, row := range wanted {
		if version, there := status.Versions[row.ID]; !there {
			settled = false
		} else if version < row.Version {
			stale[row.OrgID] = append(stale[row.OrgID], row.ID)
		}
	}
	// A node that is back must not give a suspended sandbox its network first. One that reports a fault of its own has shut their doors.
	if len(stale) > 0 {
		if err := p.tellSuspended(ctx, node); err != nil && !fault.Is(err, fault.Internal) {
			return true, err
		}
	}
	var group errgroup.Group
	group.SetLimit(4)
	for orgID, ids := range stale {
		group.Go(func() error { return p.push(ctx, orgID, ids...) })
	}
	return settled, group.Wait()
}
