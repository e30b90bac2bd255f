package controlplane

import (
	"context"
	"slices"

	"github.com/golang-jwt/jwt/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// passVolume is a lasting pass for one volume's files. Its subject is the volume's id, which no later one of that name has.
const passVolume PassUse = "hutch-volume-1"

var (
	// volumeActions are a call on a volume's files, and what it takes to reach them.
	volumeActions     = []string{"volume.read", "volume.write", "files", "sandbox.create", "sandbox.resume"}
	volumePermissions = []Permission{FilesRead, FilesWrite, SandboxCreate}
)

func admitsOnVolume(a action) error {
	if !a.among(volumeActions) {
		return fault.New(fault.PermissionDenied, "a volume's token can't do %s", a.name).Because("It is for one volume's files.").Remedy("Use an API key.")
	}
	return nil
}

// VolumeRef is a volume for a client that knows it by its id.
type VolumeRef struct {
	ID, Name string
	// Pass is the caller's, and empty in a list.
	Pass secret.String
}

func (p *Plane) withVolumePass(who Actor, row db.Volume) *VolumeRef {
	return &VolumeRef{row.ID, row.Name, p.lastingPass(passVolume, row.OrgID, row.ID, false, p.holderOf(who))}
}

// givesVolumePass has a policy see that in the action.
func givesVolumePass(a *action) {
	a.also = append(a.also, policy.Action{Name: "volume.token", Attributes: details{"name": a.inputs["name"]}})
}

// BearerOfVolumePass returns the holder of a pass to that volume as they are now, confined to it and an agent.
func (p *Plane) BearerOfVolumePass(ctx context.Context, token secret.String, volumeID string) (Actor, error) {
	who, claims, err := p.makerOf(ctx, token, jwt.WithAudience(string(passVolume)))
	if err != nil {
		return Actor{}, err
	} else if claims.Subject != volumeID {
		return Actor{}, fault.New(fault.Unauthenticated, "the token is not valid for volume %.30q", volumeID).Remedy("Use the one that creating or connecting to it gave.")
	}
	who.pass, who.inOrg = &sandboxPass{id: claims.ID, volume: volumeID, use: passVolume}, nil
	who.permissions = append(intersect(who.permissions, volumePermissions), OrgRead)
	return who, nil
}

// onVolume completes an action with the lookup of its volume, whose name is what a policy sees.
func (p *Plane) onVolume(who Actor, a action, id string, row *db.Volume) action {
	if a.inputs == nil {
		a.inputs = details{}
	}
	a.inputs["volume_id"] = clip(id)
	a.prepare = func(ctx context.Context) (err error) {
		absent := fault.New(fault.VolumeNotFound, "there is no volume with the id %.40q", id)
		if !ids.Valid(id) || who.pass != nil && who.pass.volume != id {
			return absent
		} else if *row, err = p.queries.GetVolume(ctx, db.GetVolumeParams{OrgID: who.orgID, Project: who.project, ID: id}); err != nil {
			return whenAbsent(err, absent)
		}
		a.inputs["name"] = row.Name
		return nil
	}
	return a
}

// CreateVolumeWithPass is CreateVolume, and gives who their pass to it.
func (p *Plane) CreateVolumeWithPass(ctx context.Context, who Actor, req *hutchv1.CreateVolumeRequest) (*VolumeRef, error) {
	row, err := p.createVolume(ctx, who, req, givesVolumePass)
	return answer(p.withVolumePass(who, row), err)
}

// IssueVolumePass returns a volume, with who's pass to it.
func (p *Plane) IssueVolumePass(ctx context.Context, who Actor, id string) (*VolumeRef, error) {
	var row db.Volume
	err := p.perform(ctx, who, p.onVolume(who, action{name: "volume.get", needs: FilesRead, resolve: givesVolumePass}, id, &row))
	return answer(p.withVolumePass(who, row), err)
}

// ListVolumeRefs returns all of the project's volumes, the oldest first.
func (p *Plane) ListVolumeRefs(ctx context.Context, who Actor) (refs []VolumeRef, err error) {
	err = p.perform(ctx, who, action{name: "volume.list", needs: FilesRead, act: func(ctx context.Context, _ details) error {
		// Creates at the same moment may pass the limit a little.
		rows, err := p.queries.ListVolumes(ctx, db.ListVolumesParams{OrgID: who.orgID, Project: who.project, BeforeTime: endOfTime, PageSize: 2 * limits.Volumes})
		for _, row := range slices.Backward(rows) {
			refs = append(refs, VolumeRef{ID: row.ID, Name: row.Name})
		}
		return err
	}})
	return refs, err
}

// DeleteVolumeByID is DeleteVolume of one that is known by its id.
func (p *Plane) DeleteVolumeByID(ctx context.Context, who Actor, id string) error {
	var row db.Volume
	return p.deleteVolume(ctx, who, p.onVolume(who, action{name: "volume.delete", needs: FilesWrite}, id, &row), &row)
}
