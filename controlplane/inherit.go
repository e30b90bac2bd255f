package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/tier"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// inherit gives a new sandbox what every copy has of a snapshot's.
func inherit(params *db.InsertSandboxParams, of db.Sandbox, snapshot db.Snapshot) {
	params.OriginID, params.Template, params.Image = snapshot.ID, of.Template, of.Image
	params.TemplateDigest, params.TemplateObject = of.TemplateDigest, of.TemplateObject
	params.Vcpu, params.MemoryMib, params.DiskMib = of.Vcpu, of.MemoryMib, of.DiskMib
	params.WorkspaceID, params.Workspace, params.RevisionID, params.Filled = of.WorkspaceID, of.Workspace, snapshot.RevisionID, of.Filled
}

// inheritLoans returns a snapshot's loans for a new sandbox. Placeholders stay, as its processes and files have them.
func (p *Plane) inheritLoans(ctx context.Context, snapshot db.Snapshot, sandboxID string) (loans []loan, err error) {
	if err := json.Unmarshal(snapshot.Loans, &loans); err != nil {
		return nil, err
	}
	// A sandbox that ended while its snapshot was taken has lost these.
	loans = slices.DeleteFunc(loans, func(l loan) bool { return l.SecretID == "" && l.Sealed == nil })
	for i, l := range loans {
		if l.SecretID != "" {
			continue
		}
		keys, err := p.vault.Org(ctx, snapshot.OrgID)
		if err != nil {
			return nil, err
		} else if l.value, err = keys.Open(inlineLabel(snapshot.SandboxID, l.Name), l.Sealed); err != nil {
			return nil, err
		}
		l.Sealed = keys.Seal(inlineLabel(sandboxID, l.Name), l.value)
		loans[i] = l
	}
	return loans, nil
}

func checkFromSnapshot(req *hutchv1.CreateSandboxRequest) error {
	switch {
	case req.Snapshot == "" && req.Memory != nil:
		return invalid("memory is for a snapshot, and the request names none").Remedy("For the size of its memory, use memory_mib.")
	case req.Snapshot == "":
	case req.Template != "" || req.Image != "":
		return invalid("a sandbox starts from a template, an image or a snapshot, and only one of them")
	case req.Workspace != "" || req.RunEntrypoint:
		return invalid("a sandbox that starts from a snapshot has that one's workspace and processes").Remedy("Leave workspace and run_entrypoint out.")
	}
	return nil
}

// findSnapshot makes the creation one from a snapshot. It returns the rules that the sandbox has unless it names its own.
func (c *creation) findSnapshot(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest) (*netpolicy.Layer, error) {
	found, err := c.usableSnapshot(ctx, who, req.Snapshot, req.InheritSecrets)
	if err != nil {
		return nil, err
	}
	of := found.Sandbox
	if valueOr(req.Vcpu, of.Vcpu) != of.Vcpu || valueOr(req.MemoryMib, of.MemoryMib) != of.MemoryMib || valueOr(req.DiskMib, of.DiskMib) != of.DiskMib {
		return nil, invalid("a sandbox has the size of its snapshot: vcpu %d, memory_mib %d and disk_mib %d", of.Vcpu, of.MemoryMib, of.DiskMib)
	}
	if of.WorkspaceID != "" {
		// It may have been deleted. The files are then just files.
		if w, err := c.queries.GetWorkspace(ctx, db.GetWorkspaceParams{OrgID: who.orgID, Project: who.project, Name: of.Workspace}); w.ID != of.WorkspaceID {
			if err != nil && !errors.Is(err, pgx.ErrNoRows) {
				return nil, err
			}
			of.WorkspaceID, of.Workspace, found.Snapshot.RevisionID = "", "", ""
		}
	}
	inherit(&c.params, of, found.Snapshot)
	c.origin.snapshot, c.origin.of, c.memory = &found.Snapshot, of, req.Memory
	c.floor = c.floorFor(who, of.Template, slices.MaxFunc([]string{req.MinTier, of.Tier}, tier.Compare))
	if of.TemplateObject != "" {
		if c.origin.stored, err = c.storedImage(ctx, who.orgID, of.TemplateObject); err != nil {
			return nil, err
		}
	}
	var rules netpolicy.Rules
	if err := json.Unmarshal(found.Snapshot.Network, &rules); err != nil {
		return nil, err
	}
	return netpolicy.Compile(netpolicy.Sandbox, rules)
}

// addInherited adds the snapshot's loans, except those whose names the request uses.
func (c *creation) addInherited(ctx context.Context, own []loan) ([]loan, error) {
	if c.origin.snapshot == nil {
		return own, nil
	}
	inherited, err := c.inheritLoans(ctx, *c.origin.snapshot, c.params.ID)
	for _, l := range inherited {
		_, inEnv := c.env[l.Name]
		if l.ofHeaderRules() {
			own = append(own, l)
		} else if i := slices.IndexFunc(own, l.sameVariable); i >= 0 {
			own[i].Placeholder = l.Placeholder
		} else if !inEnv {
			own = append(own, l)
		}
	}
	return own, err
}
