package node

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/nodefleet/disk"
	"hutch.dev/hutch/nodefleet/saved"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// reply makes an RPC's result.
func reply[T any](ctx context.Context, s service, sandboxID string, res *T, err error) (*T, error) {
	if err != nil {
		return nil, rpcerr.Encode(s.public(ctx, err, sandboxID), "")
	}
	return res, nil
}

// Each of these is finished even if its caller dies, as a sandbox must not be left standing still.

func (s service) SaveSandbox(ctx context.Context, req *nodev1.SaveSandboxRequest) (*nodev1.SaveSandboxResponse, error) {
	state, err := &state{}, notHere(req.SandboxId)
	if sandbox := s.find(req.SandboxId); sandbox != nil {
		state, err = sandbox.save(context.WithoutCancel(ctx), req)
	}
	if err != nil {
		return reply[nodev1.SaveSandboxResponse](ctx, s, req.SandboxId, nil, err)
	}
	return &nodev1.SaveSandboxResponse{MemoryFit: state.MemoryFit, Frozen: state.Frozen, HasSecrets: state.Claim.Handed, Note: state.Note, Mark: state.mark, Unchanged: state.unchanged}, nil
}

func (s service) ReleaseSandbox(ctx context.Context, req *nodev1.ReleaseSandboxRequest) (_ *nodev1.ReleaseSandboxResponse, err error) {
	if sandbox := s.find(req.SandboxId); sandbox != nil {
		err = sandbox.releaseHold(context.WithoutCancel(ctx), req.Epoch)
	}
	return reply(ctx, s, req.SandboxId, &nodev1.ReleaseSandboxResponse{}, err)
}

func (s service) RetireSandbox(ctx context.Context, req *nodev1.RetireSandboxRequest) (_ *nodev1.RetireSandboxResponse, err error) {
	res := &nodev1.RetireSandboxResponse{}
	if sandbox := s.find(req.SandboxId); sandbox != nil {
		res.Found, err = sandbox.retire(context.WithoutCancel(ctx), req.Epoch)
	}
	return reply(ctx, s, req.SandboxId, res, err)
}

func (s service) SaveVolume(ctx context.Context, req *nodev1.SaveVolumeRequest) (*nodev1.SaveVolumeResponse, error) {
	err := notHere(req.SandboxId)
	if sandbox := s.find(req.SandboxId); sandbox != nil {
		err = sandbox.saveVolume(context.WithoutCancel(ctx), int(req.Index), req.SnapshotId)
	}
	return reply(ctx, s, req.SandboxId, &nodev1.SaveVolumeResponse{}, err)
}

func (s service) CheckSnapshot(ctx context.Context, req *nodev1.CheckSnapshotRequest) (*nodev1.CheckSnapshotResponse, error) {
	err := s.shelf.Check(ctx, req.SnapshotId, req.Part)
	if errors.Is(err, saved.ErrUnsound) {
		return &nodev1.CheckSnapshotResponse{}, nil
	}
	return reply(ctx, s, "", &nodev1.CheckSnapshotResponse{Sound: true}, err)
}

func (s service) DropSnapshot(ctx context.Context, req *nodev1.DropSnapshotRequest) (*nodev1.DropSnapshotResponse, error) {
	return reply(ctx, s, "", &nodev1.DropSnapshotResponse{}, s.shelf.Remove(req.SnapshotId))
}

func (n *Node) writeSnapshot(r *http.Request, out frames) error {
	id, err := r.PathValue("id"), saved.ErrUnsound
	if ids.Valid(id) {
		err = n.shelf.Export(id, r.PathValue("part"), out)
	}
	if errors.Is(err, saved.ErrUnsound) {
		return fault.New(fault.SnapshotNotLoaded, "the node has no sound copy of snapshot %s", id).Wrap(err)
	}
	return err
}

func (n *Node) putSnapshot(w http.ResponseWriter, r *http.Request) {
	err := n.shelf.Import(r.PathValue("id"), r.PathValue("part"), &patientReader{Reader: r.Body, control: http.NewResponseController(w)})
	if errors.Is(err, disk.ErrFull) || errors.Is(err, syscall.ENOSPC) {
		err = fault.New(fault.NoCapacity, "the node has no room for the snapshot").Because("Its disk is full.")
	}
	if err != nil {
		n.refuse(w, r, err, "")
	}
}
