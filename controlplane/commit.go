package controlplane

import (
	"cmp"
	"context"
	"io"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/controlplane/store"
	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// commit is one of a sandbox's workspace.
type commit struct {
	message string
	force   bool
	// final means that the sandbox is terminating.
	final bool
	// paired means that a snapshot follows, which needs a revision of its own.
	paired bool

	tree      workspace.Committed
	revision  db.Revision
	unchanged bool
	// rival is the head, if the commit conflicts with it.
	rival string
}

// CommitWorkspace stores a sandbox's /workspace as a revision.
func (p *Plane) CommitWorkspace(ctx context.Context, who Actor, req *hutchv1.CommitWorkspaceRequest) (*hutchv1.CommitWorkspaceResponse, error) {
	c := &commit{message: req.Message, force: req.Force, paired: req.Snapshot != ""}
	a := action{
		name: "workspace.commit", needs: FilesWrite, sandbox: req.SandboxId, inputs: details{"force": req.Force, "snapshot": clip(req.Snapshot)},
		invalid: checkText("message", req.Message, limits.CommitMessage), limits: p.addsStorage(who),
	}
	row, err := p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) error {
		if row.WorkspaceID == "" {
			return fault.New(fault.WorkspaceNotFound, "sandbox %s has no workspace", row.ID)
		} else if err := p.checkPair(ctx, who, req.Snapshot); err != nil {
			return err
		}
		err := p.commit(ctx, *row, c, results, func(ctx context.Context, call *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
			return p.callAwake(ctx, who, a.name, row, call, upload, h)
		})
		// Afterwards, so that its files are never older than the revision that it has for its base.
		if err == nil && c.paired {
			err = p.pair(ctx, who, *row, &c.revision, req.Snapshot)
		}
		if err == nil && c.rival != "" {
			err = fault.New(fault.WorkspaceConflict, "the head of %q has moved to %s, so these files are the side revision %s", row.Workspace, c.rival, c.revision.ID)
		}
		return err
	})
	return answer(&hutchv1.CommitWorkspaceResponse{
		Revision: revisionMessage(row.Workspace, c.revision), Unchanged: c.unchanged, UploadedBytes: c.tree.Uploaded, LeftOut: c.tree.LeftOut,
	}, err)
}

func (p *Plane) checkPair(ctx context.Context, who Actor, snapshot string) error {
	if snapshot == "" {
		return nil
	} else if !who.Can(SandboxManage) {
		return who.lacks("a snapshot", SandboxManage)
	}
	name, err := parseName("snapshot", snapshot)
	return cmp.Or(err, p.checkNewSnapshot(ctx, who, name))
}

func (p *Plane) pair(ctx context.Context, who Actor, row db.Sandbox, revision *db.Revision, name string) error {
	snapshot, err := p.CreateSnapshot(ctx, who, &hutchv1.CreateSnapshotRequest{SandboxId: row.ID, Name: name})
	if err != nil {
		e := *fault.From(err)
		return e.Because("The files are committed as %s, without a snapshot. %s", revision.ID, e.Cause)
	}
	revision.SnapshotID = &snapshot.Id
	return p.queries.PairRevision(ctx, db.PairRevisionParams{OrgID: row.OrgID, ID: revision.ID, SnapshotID: revision.SnapshotID})
}

// commitAtEnd commits a retired sandbox's workspace, and pushes its output.
func (p *Plane) commitAtEnd(ctx context.Context, node *fleet.Node, row *db.Sandbox) error {
	c := &commit{message: "At the end of sandbox " + row.ID, final: true}
	err := p.perform(ctx, system(row.OrgID, row.Project), action{
		name: "workspace.commit", needs: FilesWrite, sandbox: row.ID, inputs: details{"at_terminate": true},
		act: func(ctx context.Context, results details) error {
			return p.commit(ctx, *row, c, results, p.agentOn(node, *row))
		},
	})
	if row.RevisionID = c.revision.ID; err != nil || row.Output == nil || row.Push != nil || row.PushError != "" {
		return err
	}
	return p.pushOutput(ctx, *row)
}

// commit takes its turn among the sandbox's, as each has the one before for its parent.
func (p *Plane) commit(ctx context.Context, row db.Sandbox, c *commit, results details, guest workspace.Guest) error {
	org, err := p.store.Org(ctx, row.OrgID)
	if err != nil {
		return err
	}
	return org.Alone(ctx, org.Name("commit "+row.ID), func() error {
		if err := p.reread(ctx, &row); err != nil {
			return err
		}
		base, err := revisionOrNone(ctx, p.queries, db.Workspace{ID: row.WorkspaceID, OrgID: row.OrgID, Name: row.Workspace}, row.RevisionID)
		if err != nil {
			return err
		}
		// At the end every file is read: one that was changed through a mapping may have kept its times.
		if c.tree, err = workspace.Commit(ctx, org, guest, base.Object, c.final); err != nil {
			return err
		}
		for i, name := range c.tree.LeftOut {
			c.tree.LeftOut[i] = readable(name)
		}
		err = p.inTransaction(ctx, func(q *db.Queries) error {
			return cmp.Or(c.record(ctx, q, row, base, org.Scope), refuseStale(ctx, q, row))
		})
		results["revision"], results["side"], results["bytes"], results["left_out"] = c.revision.ID, c.revision.Side, c.tree.Uploaded, len(c.tree.LeftOut)
		return store.WhenCollected(err)
	})
}

// record decides what the commit is to its workspace.
func (c *commit) record(ctx context.Context, q *db.Queries, row db.Sandbox, base db.Revision, scope string) error {
	w, err := lockWorkspace(ctx, q, row.OrgID, row.Project, row.Workspace)
	if err != nil || w.ID != row.WorkspaceID {
		return cmp.Or(err, noWorkspace(row.Workspace))
	}
	head, err := revisionOrNone(ctx, q, w, w.Head)
	if err != nil {
		return err
	}
	// Only files count: a head that was restored to the sandbox's own revision has not moved away from it.
	stale := head.ID != "" && head.Entries+base.Entries > 0 && head.Digest != base.Digest && head.Digest != c.tree.Digest
	side := stale && !c.force || c.final && !row.MovesHead
	same := c.tree.Object == base.Object || c.final && base.ID == "" && c.tree.Entries == 0
	// Nothing has changed, unless this is to make a head of what is none.
	promotes := !side && (c.force || base.Side) && head.Digest != c.tree.Digest
	if c.unchanged = same && !c.paired && !promotes; stale && side && (!c.unchanged || base.Side) {
		c.rival = head.ID
	}
	if c.unchanged {
		c.revision = base
		return c.noteOn(ctx, q, row, false)
	}
	parents := []string{base.ID, head.ID}
	if side {
		parents = parents[:1]
	} else if !stale {
		parents = []string{head.ID, base.ID}
	}
	c.revision, err = q.InsertRevision(ctx, db.InsertRevisionParams{
		ID: ids.New(), OrgID: w.OrgID, WorkspaceID: w.ID, Parents: distinct(parents...), Message: c.message, SandboxID: row.ID, Side: side,
		Scope: scope, Object: c.tree.Object, Digest: c.tree.Digest, Entries: c.tree.Entries, Size: c.tree.Bytes, Added: c.tree.Uploaded, LeftOut: c.tree.LeftOut,
	})
	if err != nil {
		return err
	}
	return c.noteOn(ctx, q, row, !side)
}

func (c *commit) noteOn(ctx context.Context, q *db.Queries, row db.Sandbox, movedHead bool) error {
	return q.SetSandboxRevision(ctx, db.SetSandboxRevisionParams{OrgID: row.OrgID, ID: row.ID, RevisionID: c.revision.ID, LeftOut: c.tree.LeftOut, MovedHead: movedHead})
}
