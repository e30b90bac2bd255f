package controlplane

import (
	"cmp"
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// startRequest has all that a row says about its start.
func startRequest(row db.Sandbox) *nodev1.CreateSandboxRequest {
	req := &nodev1.CreateSandboxRequest{
		SandboxId: row.ID, OrgId: row.OrgID, Epoch: row.Epoch, TemplateDigest: row.TemplateDigest,
		Vcpu: row.Vcpu, MemoryMib: row.MemoryMib, DiskMib: row.DiskMib, IdleSeconds: row.IdleSeconds, Tier: row.Tier,
		VolumesAsAttached: row.PausedAt != nil && row.PauseReason == pauseRestored,
	}
	for _, m := range mountsOf(row) {
		req.Volumes = append(req.Volumes, &nodev1.Volume{Path: m.Path, ReadOnly: m.ReadOnly, SizeMib: m.SizeMiB, SnapshotId: m.Snapshot})
	}
	return req
}

func (p *Plane) bundleOf(ctx context.Context, row db.Sandbox) (*nodev1.Bundle, error) {
	policy, err := p.orgPolicy(ctx, row.OrgID, latest)
	if err != nil {
		return nil, err
	}
	// One without its secrets will do: the node asks again.
	bundles, err := p.bundles(ctx, policy, row)
	if bundles != nil {
		err = nil
	}
	return bundles[row.ID], err
}

// loadTries allows for a node that evicts something before the sandbox has started.
const loadTries = 4

// launch has a node start a sandbox, and sends it the template and the snapshots that it lacks. That alone is given up
// once the caller is no longer waiting.
func (p *Plane) launch(ctx, waiting context.Context, node *fleet.Node, row db.Sandbox, req *nodev1.CreateSandboxRequest) (res *nodev1.CreateSandboxResponse, err error) {
	var template *stored
	if row.TemplateObject != "" && req.Template == nil {
		if template, err = p.storedImage(ctx, row.OrgID, row.TemplateObject); err != nil {
			return nil, err
		}
		req.Template = template.message
	}
	return p.launchWith(ctx, waiting, node, row.OrgID, template, req)
}

func (p *Plane) launchWith(ctx, waiting context.Context, node *fleet.Node, orgID string, template *stored, req *nodev1.CreateSandboxRequest) (res *nodev1.CreateSandboxResponse, err error) {
	// First, as a node that lacks the memory starts from the files.
	if req.SnapshotId != "" && req.Memory != nodev1.Memory_MEMORY_NONE {
		if err := p.loadSnapshot(waiting, node, orgID, req.SnapshotId, fleet.Memory); err != nil {
			return nil, err
		}
	}
	for try := 0; ; try++ {
		switch res, err = node.Start(ctx, req); {
		case try == loadTries:
			return res, err
		case fault.Is(err, fault.TemplateNotLoaded) && template != nil:
			err = p.load(waiting, node, orgID, template)
		case fault.Is(err, fault.SnapshotNotLoaded):
			err = nil
			for _, id := range snapshotsOf(req) {
				if err == nil {
					err = p.loadSnapshot(waiting, node, orgID, id, fleet.Files)
				}
			}
		default:
			return res, err
		}
		if err != nil {
			return nil, err
		}
	}
}

// snapshotsOf returns those whose files a start needs. A pause has its own copy of a volume that it writes.
func snapshotsOf(req *nodev1.CreateSandboxRequest) []string {
	ids := []string{req.SnapshotId}
	for _, v := range req.Volumes {
		if !req.Retired && (v.ReadOnly || req.Epoch == 0) || req.VolumesAsAttached && !v.ReadOnly {
			ids = append(ids, v.SnapshotId)
		}
	}
	return distinct(ids...)
}

func restoredBy(res *nodev1.CreateSandboxResponse) (restored, note string) {
	if res.GetWithMemory() {
		return keptMemory, ""
	}
	return keptFiles, cmp.Or(res.GetNote(), "The request asked for files only.")
}
