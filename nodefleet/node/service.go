package node

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/nodefleet/box"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
)

// Handler serves the control plane. It checks nobody's identity: serve it with pki's ServerConfig.
func (n *Node) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(nodev1connect.NewNodeServiceHandler(service{n}, connect.WithReadMaxBytes(limits.Request)))
	mux.HandleFunc("POST /guest/{sandbox}", n.relay)
	mux.HandleFunc(peekRoute, n.relay)
	mux.HandleFunc("GET /ports/{sandbox}", n.serveTrunk)
	mux.HandleFunc("PUT /layers/{scope}/{digest}", n.putLayer)
	mux.HandleFunc("GET /changes/{sandbox}", n.framed(n.writeChanges))
	mux.HandleFunc("GET /builtin/{digest}", n.framed(n.writeBuiltin))
	mux.HandleFunc("GET /snapshots/{id}/{part}", n.framed(n.writeSnapshot))
	mux.HandleFunc("PUT /snapshots/{id}/{part}", n.putSnapshot)
	return mux
}

type service struct{ *Node }

// public logs what an error hides from the caller.
func (n *Node) public(ctx context.Context, err error, sandboxID string) *fault.Error {
	e := fault.From(err)
	if reqctx.Fail(ctx, e.Code); e.Unwrap() != nil {
		n.Log.ErrorContext(ctx, e.Message, "sandbox", sandboxID, "error", e.Unwrap())
	}
	return e
}

func (s service) CreateSandbox(ctx context.Context, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	if !ids.Valid(req.SandboxId) {
		return nil, rpcerr.Encode(fault.New(fault.InvalidArgument, "%q is no sandbox id", req.SandboxId), "")
	}
	if req.Tier != "" && req.Tier != s.info.Tier {
		return nil, rpcerr.Encode(fault.New(fault.NodeUnavailable, "the node's tier is now %s, not %s", s.info.Tier, req.Tier).
			Because("It has just restarted with other flags."), "")
	}
	image, err := imageOf(req.Template)
	if err != nil {
		return nil, rpcerr.Encode(s.public(ctx, err, req.SandboxId), "")
	} else if image != nil {
		image.Limited = req.PoolsLimited
	}
	c := claim{
		Runtime: s.info.Name, SandboxID: req.SandboxId, Template: req.TemplateDigest, Image: image, Env: req.Env,
		Size:  box.Size{VCPU: req.Vcpu, MemoryMiB: req.MemoryMib, DiskMiB: req.DiskMib},
		Epoch: req.Epoch, IdleSeconds: req.IdleSeconds, Retired: req.Retired,
		Handed: slices.ContainsFunc(req.Bundle.GetLoans(), (*nodev1.Loan).GetDelivered),
	}
	for _, v := range req.Volumes {
		c.Volumes = append(c.Volumes, volume{guestproto.Mount{Path: v.Path, ReadOnly: v.ReadOnly}, v.SizeMib, v.SnapshotId})
	}
	// A start is finished even if its caller dies, since another may be waiting for it.
	res, err := s.create(context.WithoutCancel(ctx), c, req)
	return reply(ctx, s, req.SandboxId, res, err)
}

func (s service) DestroySandbox(ctx context.Context, req *nodev1.DestroySandboxRequest) (*nodev1.DestroySandboxResponse, error) {
	if sandbox := s.findAny(req.SandboxId); sandbox != nil {
		if err := sandbox.destroy(req.Epoch); err != nil {
			return nil, rpcerr.Encode(s.public(ctx, err, req.SandboxId), "")
		}
	}
	return &nodev1.DestroySandboxResponse{}, nil
}

func (s service) GetStatus(context.Context, *nodev1.GetStatusRequest) (*nodev1.GetStatusResponse, error) {
	cpus := int32(runtime.NumCPU())
	status := &nodev1.GetStatusResponse{
		Runtime: s.info.Name, Tier: s.info.Tier, Capabilities: s.info.Capabilities, Cpus: min(cpus, cmp.Or(s.info.MaxVCPU, cpus)),
		MemoryMib:    hostMemoryMiB(),
		MaxSandboxes: int32(s.MaxSandboxes),
		Templates:    s.builtins(), Scopes: s.cache.Scopes(),
		MemoryFit: s.info.MemoryFit, Snapshots: s.shelf.Ages(), ShortOfRoom: s.shortOfRoom(),
		TemplateDigests: s.Templates.Digests(), ShortOfMemory: shortOfMemory(), Pooled: s.pools.pooled(),
		LeaseMs:   s.egress.Lease.Milliseconds(),
		Sandboxes: map[string]*nodev1.SandboxStatus{},
		Version:   s.Version, Warm: s.warm(), Cores: s.coresLeft(),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, sandbox := range s.sandboxes {
		c := sandbox.shown.Load()
		status.CommittedVcpu += int64(c.Size.VCPU)
		status.CommittedMemoryMib += int64(c.Size.MemoryMiB)
		status.Sandboxes[id] = &nodev1.SandboxStatus{
			Starting: sandbox.starting.Load(), Restarts: c.Restarts, AgeSeconds: time.Since(sandbox.known).Seconds(),
			Epoch: c.Epoch, Held: c.Held != "", Idle: sandbox.isIdle(),
			Start: &nodev1.CreateSandboxResponse{WithMemory: c.WithMemory, Note: c.Note},
		}
	}
	return status, nil
}

func hostMemoryMiB() int32 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	return int32(host.Totalram * uint64(host.Unit) / limits.MiB)
}

func (n *Node) shortOfRoom() bool { return n.disks.Room() < n.disks.Capacity()/5 }

func shortOfMemory() bool {
	meminfo, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(meminfo), "MemAvailable:")
	var availableKiB int64
	_, err := fmt.Sscan(rest, &availableKiB)
	return err == nil && availableKiB/limits.KiB < int64(hostMemoryMiB())/10
}
