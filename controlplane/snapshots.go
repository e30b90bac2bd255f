package controlplane

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

var ownName = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?$`)

// parseName reads the name of a snapshot, a workspace or a volume. Its case doesn't count.
func parseName(what, text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if name == "" {
		return "", invalid("the %s's name is missing", what)
	} else if !ownName.MatchString(name) || strings.Contains(name, "..") {
		return "", invalid("%.100q is no name for a %s", text, what).Remedy("Use up to 63 letters, digits and . _ -, with a letter or a digit at each end.")
	}
	return name, nil
}

func nameTaken(what, name string) error {
	return fault.New(fault.NameTaken, "there is a %s %q already", what, name)
}

func findSnapshot(ctx context.Context, q *db.Queries, who Actor, text string) (db.FindSnapshotRow, error) {
	absent := fault.New(fault.SnapshotNotFound, "there is no snapshot %.100q", text)
	name, err := parseName("snapshot", text)
	if err != nil {
		return db.FindSnapshotRow{}, absent
	}
	found, err := q.FindSnapshot(ctx, db.FindSnapshotParams{OrgID: who.orgID, Project: who.project, Snapshot: name})
	return found, whenAbsent(err, absent)
}

// usableSnapshot returns a snapshot if who could act in its sandbox as that was.
func (p *Plane) usableSnapshot(ctx context.Context, who Actor, text string, inheritSecrets bool) (db.FindSnapshotRow, error) {
	found, err := findSnapshot(ctx, p.queries, who, text)
	switch {
	case !who.Can(ProcessExec):
		err = who.lacks("using a snapshot", ProcessExec)
	case err != nil:
	case found.Snapshot.HasSecrets && !inheritSecrets:
		err = fault.New(fault.SecretsNotInherited, "the sandbox of snapshot %.100q was handed a secret's value", text)
	default:
		err = checkBorrower(ctx, p.queries, who, db.Sandbox{OrgID: who.orgID, Loans: found.Snapshot.Loans})
	}
	return found, err
}

// CreateSnapshot returns once the snapshot is in the store. If that fails, there is none.
func (p *Plane) CreateSnapshot(ctx context.Context, who Actor, req *hutchv1.CreateSnapshotRequest) (*hutchv1.Snapshot, error) {
	name, invalidName := parseName("snapshot", req.Name)
	return p.createSnapshot(ctx, who, action{inputs: details{"name": name, "memory": req.Memory}, invalid: invalidName}, req, ids.New(), name, nil)
}

// createSnapshot completes the action. Finish, if there is one, is a transaction without which the snapshot is not kept.
func (p *Plane) createSnapshot(
	ctx context.Context, who Actor, a action, req *hutchv1.CreateSnapshotRequest, id, name string, finish func(context.Context, *db.Queries) error,
) (*hutchv1.Snapshot, error) {
	var snapshot db.Snapshot
	a.name, a.needs, a.sandbox, a.limits = "snapshot.create", SandboxManage, req.SandboxId, p.addsStorage(who)
	row, err := p.onOwnSandbox(ctx, who, a, func(ctx context.Context, row *db.Sandbox, results details) (err error) {
		if err := cmp.Or(refuseBuild(*row), p.checkNewSnapshot(ctx, who, name), p.store.Probe(ctx)); err != nil {
			return err
		}
		err = p.whileAwake(ctx, who, a.name, row, func(node *fleet.Node) (bool, error) {
			snapshot, err = p.save(ctx, node, *row, db.InsertSnapshotParams{Kind: kindNamed, Name: &name},
				&nodev1.SaveSandboxRequest{SnapshotId: id, Memory: memoryWish(req.Memory)})
			if violation(err).ConstraintName == "snapshot_names" {
				err = nameTaken("snapshot", name)
			}
			return true, err
		})
		if err != nil {
			return err
		}
		if snapshot, err = p.storeSnapshot(ctx, row.OrgID, id); err == nil && finish != nil {
			err = p.inTransaction(ctx, func(q *db.Queries) error { return finish(ctx, q) })
		}
		if err != nil {
			p.dropSnapshot(ctx, row.OrgID, id)
		}
		results["snapshot"], results["kept"] = id, kept(snapshot.MemoryFit != "")
		return err
	})
	return answer(snapshotMessage(snapshot, row), err)
}

func refuseBuild(row db.Sandbox) error {
	if row.Build {
		return invalid("sandbox %s is a build's", row.ID).Remedy("Wait for the build, and create a sandbox from its template.")
	}
	return nil
}

func (p *Plane) checkNewSnapshot(ctx context.Context, who Actor, name string) error {
	_, err := p.queries.FindSnapshot(ctx, db.FindSnapshotParams{OrgID: who.orgID, Project: who.project, Snapshot: name})
	if !errors.Is(err, pgx.ErrNoRows) {
		return cmp.Or(err, nameTaken("snapshot", name))
	}
	count, err := p.queries.CountSnapshots(ctx, db.CountSnapshotsParams{OrgID: who.orgID, Project: who.project})
	return cmp.Or(err, checkRange("the number of the project's snapshots", count+1, 0, limits.Snapshots))
}

// dropSnapshot undoes part of an action that has failed. Nodes drop their copies when they are next compared.
func (p *Plane) dropSnapshot(ctx context.Context, orgID, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	if err := p.queries.DeleteSnapshot(ctx, db.DeleteSnapshotParams{OrgID: orgID, ID: id}); err != nil {
		p.config.Log.WarnContext(ctx, "delete an unfinished snapshot", "snapshot", id, "error", err)
	}
}

// GetSnapshot returns a named snapshot, or a fork's.
func (p *Plane) GetSnapshot(ctx context.Context, who Actor, req *hutchv1.GetSnapshotRequest) (*hutchv1.Snapshot, error) {
	var found db.FindSnapshotRow
	err := p.perform(ctx, who, action{
		name: "snapshot.get", needs: SandboxRead, inputs: details{"snapshot": clip(req.Snapshot)},
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			found, err = findSnapshot(ctx, q, who, req.Snapshot)
			return err
		},
	})
	return answer(snapshotMessage(found.Snapshot, found.Sandbox), err)
}

// ListSnapshots returns a page of the project's named snapshots.
func (p *Plane) ListSnapshots(ctx context.Context, who Actor, req *hutchv1.ListSnapshotsRequest) (*hutchv1.ListSnapshotsResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	var rows []db.ListSnapshotsRow
	err := p.perform(ctx, who, action{
		name: "snapshot.list", needs: SandboxRead, invalid: cmp.Or(invalidPage, checkText("sandbox_id", req.SandboxId, limits.Name)),
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			rows, err = q.ListSnapshots(ctx, db.ListSnapshotsParams{
				OrgID: who.orgID, Project: who.project, SandboxID: req.SandboxId, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	res := &hutchv1.ListSnapshotsResponse{}
	rows, res.NextPageToken = cutPage(page, rows, func(r db.ListSnapshotsRow) (time.Time, string) { return r.Snapshot.CreatedAt, r.Snapshot.ID })
	for _, row := range rows {
		res.Snapshots = append(res.Snapshots, snapshotMessage(row.Snapshot, row.Sandbox))
	}
	return res, nil
}

// DeleteSnapshot deletes a named snapshot, or a fork's.
func (p *Plane) DeleteSnapshot(ctx context.Context, who Actor, req *hutchv1.DeleteSnapshotRequest) (*hutchv1.DeleteSnapshotResponse, error) {
	return answer(&hutchv1.DeleteSnapshotResponse{}, p.perform(ctx, who, action{
		name: "snapshot.delete", needs: SandboxManage, inputs: details{"snapshot": clip(req.Snapshot)},
		transact: func(ctx context.Context, q *db.Queries) error {
			found, err := findSnapshot(ctx, q, who, req.Snapshot)
			if err != nil {
				return err
			}
			return q.DeleteSnapshot(ctx, db.DeleteSnapshotParams{OrgID: who.orgID, ID: found.Snapshot.ID})
		},
	}))
}

func snapshotMessage(s db.Snapshot, of db.Sandbox) *hutchv1.Snapshot {
	return &hutchv1.Snapshot{
		Id: s.ID, Name: valueOr(s.Name, ""), SandboxId: s.SandboxID, Kept: kept(s.MemoryFit != ""), Runtime: of.Runtime, Template: of.Template, Image: of.Image,
		SizeBytes: s.Size, Stored: s.Scope != nil, HasSecrets: s.HasSecrets, CreatedAt: timestamppb.New(s.CreatedAt),
	}
}
