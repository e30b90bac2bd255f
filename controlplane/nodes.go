package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"

	"github.com/jackc/pgx/v5/pgconn"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
)

// The exported calls here are for whoever runs the process, like those of install.go.

// NodeChange is a change to a node's settings. Its zero value changes nothing.
type NodeChange struct {
	// Labels are set after Unlabel's keys are removed.
	Labels  map[string]string
	Unlabel []string
	// OrgID dedicates the node to that org or, if it points to "", opens it to all.
	OrgID *string
	// MaxTier is the highest that it is believed to have.
	MaxTier string
}

var nodeName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// AddNode registers a node, or its new address, and returns the identity that it must serve with.
func (p *Plane) AddNode(ctx context.Context, name, address string) (pki.Identity, error) {
	return p.AddNodeWith(ctx, name, address, NodeChange{})
}

// AddNodeWith is AddNode together with a change, so that a dedicated node is never open to others.
func (p *Plane) AddNodeWith(ctx context.Context, name, address string, change NodeChange) (pki.Identity, error) {
	if !nodeName.MatchString(name) {
		return pki.Identity{}, fmt.Errorf("a node's name is up to 63 lower-case letters, digits and hyphens, not %q", name)
	}
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		return pki.Identity{}, fmt.Errorf("a node's address is HOST:PORT, not %q", address)
	}
	var enrolment string
	err := p.changeNode(ctx, "node.add", details{"name": name, "address": address}, change, func(ctx context.Context, q *db.Queries, unlabel []string) (err error) {
		if enrolment, err = q.AdmitNode(ctx, db.AdmitNodeParams{Name: name, Address: address, Enrolment: ids.New()}); err != nil {
			return whenAbsent(err, fmt.Errorf("node %s has joined with a token, and has its own identity: `hutch admin set-node --address` moves it", name))
		}
		return q.UpsertNode(ctx, db.UpsertNodeParams{Name: name, Address: address, Labels: labels(change.Labels), Unlabel: unlabel, OrgID: change.OrgID})
	})
	if err != nil {
		return pki.Identity{}, err
	}
	return p.config.Keys.Authority.IssueEnrolled(name, enrolment)
}

// ChangeNode changes a registered node's settings.
func (p *Plane) ChangeNode(ctx context.Context, name string, change NodeChange) error {
	return p.changeNode(ctx, "node.change", details{"name": name}, change, func(ctx context.Context, q *db.Queries, unlabel []string) error {
		_, err := q.UpdateNode(ctx, db.UpdateNodeParams{Name: name, Labels: labels(change.Labels), Unlabel: unlabel, OrgID: change.OrgID})
		return whenAbsent(err, fmt.Errorf("there is no node %q: `hutch admin ls-nodes` lists them", name))
	})
}

func (p *Plane) changeNode(ctx context.Context, name string, inputs details, change NodeChange, store func(context.Context, *db.Queries, []string) error) error {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return err
	}
	inputs["labels"], inputs["unlabel"], inputs["org_id"] = change.Labels, change.Unlabel, change.OrgID
	overrule, badOverrule := overruling(change.MaxTier, "", inputs)
	err = p.perform(ctx, who, action{
		name: name, needs: SandboxManage, inputs: inputs, invalid: cmp.Or(checkNodeLabels(change.Labels), badOverrule),
		// Not nil, which is NULL.
		transact: func(ctx context.Context, q *db.Queries) error {
			if err := store(ctx, q, append([]string{}, change.Unlabel...)); err != nil {
				return err
			}
			return overrule(ctx, q, inputs["name"].(string))
		},
	})
	switch refusal := violation(err); refusal.ConstraintName {
	case dedication:
		return fmt.Errorf("%s: terminate them, or wait until they have ended", refusal.Message)
	case "nodes_labels_check":
		return fmt.Errorf("a node can have %d labels: remove some with --unlabel", limits.NodeLabels)
	case "nodes_org_id_fkey":
		return fmt.Errorf("there is no org with the id %q: its console shows that under Placement", *change.OrgID)
	}
	return err
}

// dedication is the constraint that keeps an org and its dedicated nodes to each other.
const dedication = "dedication"

// violation returns PostgreSQL's error, which is empty if err is another kind.
func violation(err error) *pgconn.PgError {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure
	}
	return &pgconn.PgError{}
}

// SandboxesOnSharedNodes counts those that an org started before it had a dedicated node, and that still run.
func (p *Plane) SandboxesOnSharedNodes(ctx context.Context, orgID string) (int64, error) {
	return p.queries.CountSandboxesOnSharedNodes(ctx, orgID)
}

// NodeReport describes a node.
type NodeReport struct {
	Name, Address, OrgID, Labels string
	// Runtime and Tier are empty if it doesn't answer.
	Runtime, Tier string
	Sandboxes     int
}

// ReportNodes asks every node what it is.
func (p *Plane) ReportNodes(ctx context.Context) ([]NodeReport, error) {
	nodes, err := p.survey(ctx)
	reports := make([]NodeReport, len(nodes))
	for i, node := range nodes {
		settings, status := p.fleet.Describe(node)
		reports[i] = NodeReport{
			node.Name, settings.Address, settings.OrgID, fleet.FormatLabels(settings.Labels),
			status.GetRuntime(), status.GetTier(), len(status.GetSandboxes()),
		}
	}
	return reports, err
}

// nodes brings this replica's list of nodes up to date, and returns it.
func (p *Plane) nodes(ctx context.Context) ([]*fleet.Node, error) {
	// One at a time, or an older list could overwrite a newer.
	p.listing.Lock()
	defer p.listing.Unlock()
	rows, err := p.queries.ListNodes(ctx)
	var nodes []*fleet.Node
	for _, row := range rows {
		settings := fleet.Settings{Address: row.Address, OrgID: valueOr(row.OrgID, "")}
		settings.Trust = fleet.Trust{MaxTier: row.MaxTier, Enrolment: row.Enrolment, Advertised: !row.AddressFixed, Unproven: row.AddressUnproven, Revoked: row.Revoked}
		settings.Cap, settings.Cordoned = valueOr(row.Cap, 0), row.CordonedAt != nil
		if err := json.Unmarshal(row.Labels, &settings.Labels); err != nil {
			return nil, fmt.Errorf("the labels of node %s: %w", row.Name, err)
		}
		nodes = append(nodes, p.fleet.Set(row.Name, settings))
	}
	if err == nil {
		p.fleet.Keep(nodes)
	}
	return nodes, err
}
