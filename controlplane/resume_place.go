package controlplane

import (
	"context"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
)

// resumeOn begins a resume on a node, or on the sandbox's own if that is nil.
func (p *Plane) resumeOn(ctx context.Context, at db.Sandbox, snapshotID string, memory *bool, place fleet.Placement) (*db.Sandbox, error) {
	next := &db.Sandbox{}
	return next, p.inRoom(ctx, at, func(q *db.Queries) (err error) {
		*next, err = q.BeginResume(ctx, db.BeginResumeParams{OrgID: at.OrgID, ID: at.ID, Epoch: at.Epoch, TargetID: snapshotID, Memory: memory})
		if err == nil && place.Node != nil && place.Node.Name != at.Node {
			*next, err = q.MoveSandbox(ctx, db.MoveSandboxParams{OrgID: at.OrgID, ID: at.ID, Node: place.Node.Name, Tier: place.Status.Tier})
		}
		return err
	})
}

// resumeSomewhere begins a paused sandbox's resume on a node that lets it in. If creates wait for all that would do,
// so does it: else an org could take every place that becomes free by resuming.
func (p *Plane) resumeSomewhere(ctx context.Context, at db.Sandbox, snapshot db.Snapshot, memory *bool, but []string) (next *db.Sandbox, err error) {
	var wanted []string
	if next = &at; memory == nil && slices.Contains(but, snapshot.Node) {
		snapshot.Frozen = false // Or its node would have needed no room.
	}
	try := func(given string) error {
		spokenFor, need := p.line.nodesSpokenFor(), needOf(at)
		_, err := enterNode(func(refused skips) (fleet.Placement, error) {
			need.Skips = func(node string) bool {
				if refused(node) || slices.Contains(but, node) {
					return true
				} else if given == "" && isAmong(spokenFor, node) {
					wanted = append(wanted, node)
					return true
				}
				return given != "" && node != given
			}
			return p.placeSnapshot(need, snapshot, memory)
		}, func(place fleet.Placement) (_ string, err error) {
			next, err = p.resumeOn(ctx, at, snapshot.ID, memory, place)
			return "", err
		})
		return err
	}
	if err = try(""); fault.Is(err, fault.NoCapacity) && len(wanted) > 0 {
		err = p.resumeInTurn(ctx, at, distinct(wanted...), err, func(given string) error {
			if now := at; p.reread(ctx, &now) == nil && (now.Epoch != at.Epoch || now.State != at.State) {
				return errOvertaken
			}
			return try(given)
		})
	}
	return next, err
}

// isAmong takes a sorted list.
func isAmong(nodes []string, node string) bool {
	_, found := slices.BinarySearch(nodes, node)
	return found
}
