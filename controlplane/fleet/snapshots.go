package fleet

import (
	"context"
	"io"
	"time"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// The parts of a snapshot.
const (
	Files  = "files"
	Memory = "memory"
)

// savePatience has room for a large sandbox's memory.
const savePatience = 30 * time.Minute

func request[Req, Res any](ctx context.Context, n *Node, patience time.Duration, call func(context.Context, *Req) (*Res, error), req *Req) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	res, err := call(ctx, req)
	return res, n.explain(err)
}

// Save has the node write a snapshot of a sandbox.
func (n *Node) Save(ctx context.Context, req *nodev1.SaveSandboxRequest) (*nodev1.SaveSandboxResponse, error) {
	return request(ctx, n, savePatience, n.rpc.SaveSandbox, req)
}

// Release lets a sandbox run that a pause before epoch has held.
func (n *Node) Release(ctx context.Context, id string, epoch int64) error {
	_, err := request(ctx, n, lifecyclePatience, n.rpc.ReleaseSandbox, &nodev1.ReleaseSandboxRequest{SandboxId: id, Epoch: epoch})
	return err
}

// Retire ends all of a sandbox but its files, and reports whether the node has it.
func (n *Node) Retire(ctx context.Context, id string, epoch int64) (bool, error) {
	res, err := request(ctx, n, savePatience, n.rpc.RetireSandbox, &nodev1.RetireSandboxRequest{SandboxId: id, Epoch: epoch})
	return res.GetFound(), err
}

// SaveVolume has the node write a snapshot of a retired sandbox's volume.
func (n *Node) SaveVolume(ctx context.Context, id string, index int, snapshotID string) error {
	_, err := request(ctx, n, savePatience, n.rpc.SaveVolume, &nodev1.SaveVolumeRequest{SandboxId: id, Index: int32(index), SnapshotId: snapshotID})
	return err
}

// HasSnapshot reports whether the node has a sound copy of a part.
func (n *Node) HasSnapshot(ctx context.Context, id, part string) (bool, error) {
	res, err := request(ctx, n, checkPatience, n.rpc.CheckSnapshot, &nodev1.CheckSnapshotRequest{SnapshotId: id, Part: part})
	return res.GetSound(), err
}

// DropSnapshot removes the node's copy.
func (n *Node) DropSnapshot(ctx context.Context, id string) error {
	_, err := request(ctx, n, lifecyclePatience, n.rpc.DropSnapshot, &nodev1.DropSnapshotRequest{SnapshotId: id})
	return err
}

// ReadSnapshot writes a part as the node has it.
func (n *Node) ReadSnapshot(ctx context.Context, id, part string, to io.Writer) error {
	return n.read(ctx, "/snapshots/"+id+"/"+part, to, nil)
}

// PutSnapshot gives the node what ReadSnapshot has written.
func (n *Node) PutSnapshot(ctx context.Context, id, part string, from io.Reader) error {
	return n.put(ctx, "/snapshots/"+id+"/"+part, from)
}

// Answer passes a response on to the workload that waits for it.
func (n *Node) Answer(ctx context.Context, question *nodev1.Question, status int, body []byte) error {
	_, err := request(ctx, n, statusPatience, n.rpc.AnswerQuestion, &nodev1.AnswerQuestionRequest{Question: question, Status: int32(status), Body: body})
	return err
}
