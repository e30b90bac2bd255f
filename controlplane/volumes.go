package controlplane

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/plan"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func noVolume(name string) error {
	return fault.New(fault.VolumeNotFound, "there is no volume %q", name)
}

// CreateVolume makes an empty volume, which takes no room until it is written.
func (p *Plane) CreateVolume(ctx context.Context, who Actor, req *hutchv1.CreateVolumeRequest) (*hutchv1.Volume, error) {
	row, err := p.createVolume(ctx, who, req, nil)
	return answer(volumeMessage(row, nil), err)
}

func (p *Plane) createVolume(ctx context.Context, who Actor, req *hutchv1.CreateVolumeRequest, resolve func(*action)) (db.Volume, error) {
	name, invalidName := parseName("volume", req.Name)
	size := valueOr(req.SizeMib, who.bounds().fit(limits.DefaultVolumeMiB, limits.MinDiskMiB, plan.SandboxDiskMiB))
	var row db.Volume
	err := p.perform(ctx, who, action{
		name: "volume.create", needs: FilesWrite, inputs: details{"name": name, "size_mib": size}, resolve: resolve,
		invalid: cmp.Or(invalidName, checkRange("size_mib", size, limits.MinDiskMiB, limits.MaxVolumeMiB)),
		limits: func(ctx context.Context) error {
			return cmp.Or(who.bounds().checkVolume(size), p.addsStorage(who)(ctx))
		},
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			row, err = q.InsertVolume(ctx, db.InsertVolumeParams{ID: ids.New(), OrgID: who.orgID, Project: who.project, Name: name, SizeMib: size, Most: limits.Volumes})
			if violation(err).ConstraintName == "volume_names" {
				return nameTaken("volume", name)
			}
			return whenAbsent(err, fault.New(fault.LimitExceeded, "the project already has %d volumes", limits.Volumes))
		},
	})
	return row, err
}

// GetVolume returns a volume, and who has it.
func (p *Plane) GetVolume(ctx context.Context, who Actor, req *hutchv1.GetVolumeRequest) (*hutchv1.Volume, error) {
	name, invalidName := parseName("volume", req.Volume)
	res, err := p.listVolumes(ctx, who, action{name: "volume.get", inputs: details{"name": name}, invalid: invalidName}, name, page{size: 1, beforeTime: endOfTime})
	if err != nil {
		return nil, err
	} else if len(res.Volumes) == 0 {
		return nil, noVolume(name)
	}
	return res.Volumes[0], nil
}

// ListVolumes returns a page of the project's volumes.
func (p *Plane) ListVolumes(ctx context.Context, who Actor, req *hutchv1.ListVolumesRequest) (*hutchv1.ListVolumesResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	return p.listVolumes(ctx, who, action{name: "volume.list", invalid: invalidPage}, "", page)
}

func (p *Plane) listVolumes(ctx context.Context, who Actor, a action, name string, page page) (*hutchv1.ListVolumesResponse, error) {
	res := &hutchv1.ListVolumesResponse{}
	a.needs, a.act = FilesRead, func(ctx context.Context, _ details) error {
		rows, err := p.queries.ListVolumes(ctx, db.ListVolumesParams{
			OrgID: who.orgID, Project: who.project, Name: name, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
		})
		if err != nil {
			return err
		}
		rows, res.NextPageToken = cutPage(page, rows, func(v db.Volume) (time.Time, string) { return v.CreatedAt, v.ID })
		users, err := volumeUsers(ctx, p.queries, who.orgID, rows)
		for _, row := range rows {
			res.Volumes = append(res.Volumes, volumeMessage(row, users[row.ID]))
		}
		return err
	}
	return answer(res, p.perform(ctx, who, a))
}

// volumeUsers returns the sandboxes that have each volume, by its id.
func volumeUsers(ctx context.Context, q *db.Queries, orgID string, volumes []db.Volume) (map[string][]db.ListVolumeUsersRow, error) {
	params := db.ListVolumeUsersParams{OrgID: orgID}
	for _, v := range volumes {
		params.Ids = append(params.Ids, v.ID)
	}
	rows, err := q.ListVolumeUsers(ctx, params)
	users := map[string][]db.ListVolumeUsersRow{}
	for _, row := range rows {
		users[row.VolumeID] = append(users[row.VolumeID], row)
	}
	return users, err
}

func volumeInUse(name string, user db.ListVolumeUsersRow) error {
	if user.Writes {
		return fault.New(fault.InUse, "sandbox %s has the volume %q for writing", user.SandboxID, name)
	}
	return fault.New(fault.InUse, "sandbox %s has the volume %q for reading", user.SandboxID, name)
}

// DeleteVolume deletes a volume that no sandbox has.
func (p *Plane) DeleteVolume(ctx context.Context, who Actor, req *hutchv1.DeleteVolumeRequest) (*hutchv1.DeleteVolumeResponse, error) {
	name, invalidName := parseName("volume", req.Volume)
	a := action{name: "volume.delete", needs: FilesWrite, inputs: details{"name": name}, invalid: invalidName}
	return answer(&hutchv1.DeleteVolumeResponse{}, p.deleteVolume(ctx, who, a, &db.Volume{Name: name}))
}

// deleteVolume performs a as the deletion of the volume with v's name, and with its id if it has one.
func (p *Plane) deleteVolume(ctx context.Context, who Actor, a action, v *db.Volume) error {
	var found []db.WantVolumesRow
	var helpers []db.Sandbox
	a.makeWay = func(ctx context.Context) (err error) {
		found, err = p.vacate(ctx, who, []mount{{Name: v.Name}}, func(h volumeHolder) bool { return v.ID != "" && h.leaving() })
		return err
	}
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if len(found) == 0 || v.ID != "" && found[0].ID != v.ID {
			return noVolume(v.Name)
		}
		// Here, so that a refusal loses no write. Before the volume's lock, which is the order that a save takes them in.
		if helpers, err = discardHelpers(ctx, q, who.orgID, found[0].ID); err != nil {
			return err
		}
		rows, err := q.LockVolumes(ctx, db.LockVolumesParams{OrgID: who.orgID, Project: who.project, Names: []string{v.Name}})
		if err != nil || len(rows) == 0 || rows[0].ID != found[0].ID {
			return cmp.Or(err, noVolume(v.Name))
		}
		users, err := volumeUsers(ctx, q, who.orgID, rows)
		if err != nil {
			return err
		} else if own := users[rows[0].ID]; len(own) > 0 {
			return volumeInUse(v.Name, own[0])
		}
		return q.DeleteVolume(ctx, db.DeleteVolumeParams{OrgID: who.orgID, ID: rows[0].ID})
	}
	if err := p.perform(ctx, who, a); err != nil {
		return err
	}
	for _, row := range helpers {
		_ = p.dismiss(ctx, volumeHolder{row: row}) // Else the reconciler frees it.
	}
	return nil
}

func volumeMessage(row db.Volume, users []db.ListVolumeUsersRow) *hutchv1.Volume {
	v := &hutchv1.Volume{Name: row.Name, SizeMib: row.SizeMib, VmOnly: row.VmOnly, CreatedAt: timestamppb.New(row.CreatedAt), SavedAt: timestamp(row.SavedAt)}
	for _, user := range users {
		if user.Writes {
			v.Writer = user.SandboxID
		} else {
			v.Readers++
		}
	}
	return v
}
