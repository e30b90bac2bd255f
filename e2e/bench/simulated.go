package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/tier"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
)

// simulated is a node whose sandboxes are entries in a map. It has its own port and certificate, and reports them and
// their usage as a real one does, so a replica has all the work that idle sandboxes give it.
type simulated struct {
	nodev1connect.UnimplementedNodeServiceHandler
	mu        sync.Mutex
	sandboxes map[string]*simulatedSandbox
	leased    time.Time
	// stored is the last reading whose usage a replica has, compared is when one last asked for the status, and each gap the longest between two.
	stored, compared     time.Time
	storeGap, compareGap time.Duration
}

type simulatedSandbox struct {
	began   time.Time
	version int64
}

const simulatedDigest = "sha256:simulated"

func (s *simulated) serve(ctx context.Context, listener net.Listener, identity pki.Identity) error {
	mux := http.NewServeMux()
	mux.Handle(nodev1connect.NewNodeServiceHandler(s))
	return httpserve.Serve(ctx, tls.NewListener(listener, identity.ServerConfig()), mux, slog.New(slog.DiscardHandler))
}

// gaps returns the longest times without a comparison and without stored usage since it was last called.
func (s *simulated) gaps() (compare, store time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	compare, store = max(s.compareGap, time.Since(s.compared)), max(s.storeGap, time.Since(s.stored))
	s.compareGap, s.storeGap = 0, 0
	return compare, store
}

func (s *simulated) GetStatus(context.Context, *nodev1.GetStatusRequest) (*nodev1.GetStatusResponse, error) {
	status := &nodev1.GetStatusResponse{
		Runtime: box.Kernel, Tier: tier.Kernel, Cpus: 64, MemoryMib: 256 << 10, MaxSandboxes: 1000, LeaseMs: egress.DefaultLease.Milliseconds(),
		Templates: map[string]string{"base": simulatedDigest}, TemplateDigests: []string{simulatedDigest}, Sandboxes: map[string]*nodev1.SandboxStatus{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compareGap, s.compared = max(s.compareGap, time.Since(s.compared)), time.Now()
	for id, sandbox := range s.sandboxes {
		status.Sandboxes[id] = &nodev1.SandboxStatus{AgeSeconds: time.Since(sandbox.began).Seconds(), Start: &nodev1.CreateSandboxResponse{}}
	}
	return status, nil
}

func (s *simulated) CreateSandbox(_ context.Context, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes[req.SandboxId] = &simulatedSandbox{time.Now(), req.Bundle.GetVersion()}
	return &nodev1.CreateSandboxResponse{FromPool: true}, nil
}

func (s *simulated) DestroySandbox(_ context.Context, req *nodev1.DestroySandboxRequest) (*nodev1.DestroySandboxResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sandboxes, req.SandboxId)
	return &nodev1.DestroySandboxResponse{}, nil
}

func (s *simulated) AwaitNews(ctx context.Context, req *nodev1.AwaitNewsRequest) (*nodev1.News, error) {
	news := &nodev1.News{Status: 1}
	if proto.Equal(news, req.Seen) {
		select {
		case <-time.After(limits.NewsSeconds * time.Second):
		case <-ctx.Done():
		}
	}
	return news, nil
}

func (s *simulated) SyncEgress(_ context.Context, req *nodev1.SyncEgressRequest) (*nodev1.SyncEgressResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	res := &nodev1.SyncEgressResponse{Versions: map[string]int64{}}
	if req.Grant != nil {
		s.leased = time.Now()
	} else if time.Since(s.leased) > egress.DefaultLease/4 {
		res.Stamp = &nodev1.LeaseStamp{LeaseMs: egress.DefaultLease.Milliseconds()}
	}
	for id, sandbox := range s.sandboxes {
		res.Versions[id] = sandbox.version
	}
	return res, nil
}

func (s *simulated) SetEgress(_ context.Context, req *nodev1.SetEgressRequest) (*nodev1.SetEgressResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, bundle := range req.Bundles {
		if sandbox := s.sandboxes[id]; sandbox != nil {
			sandbox.version = max(sandbox.version, bundle.Version)
		}
	}
	return &nodev1.SetEgressResponse{}, nil
}

// ReadUsage has a new reading of each sandbox every few seconds. Its mark is that reading's time.
func (s *simulated) ReadUsage(_ context.Context, req *nodev1.ReadUsageRequest) (*nodev1.UsageReport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := time.UnixMilli(req.Stored.GetChange()); at.After(s.stored) {
		s.storeGap, s.stored = max(s.storeGap, time.Since(s.stored)), at
	}
	reading := time.Now().Truncate(limits.UsageSeconds * time.Second)
	report := &nodev1.UsageReport{Now: timestamppb.Now(), Mark: &nodev1.UsageMark{Book: fmt.Sprintf("%p", s), Change: reading.UnixMilli()}}
	for _, id := range slices.Collect(maps.Keys(s.sandboxes)) {
		start := s.sandboxes[id].began
		if hour := reading.Truncate(time.Hour); start.Before(hour) {
			start = hour
		}
		if ran := reading.Sub(start).Milliseconds(); ran > 0 && reading.After(s.stored) {
			report.Windows = append(report.Windows, &nodev1.UsageWindow{SandboxId: id, StartUnixMs: start.UnixMilli(), RunningMs: ran, CpuMs: ran / 100})
		}
	}
	return report, nil
}

func (*simulated) SetSuspended(context.Context, *nodev1.SetSuspendedRequest) (*nodev1.SetSuspendedResponse, error) {
	return &nodev1.SetSuspendedResponse{}, nil
}

func (*simulated) ListPetitions(context.Context, *nodev1.ListPetitionsRequest) (*nodev1.ListPetitionsResponse, error) {
	return &nodev1.ListPetitionsResponse{}, nil
}

func (*simulated) ReadSpool(context.Context, *nodev1.ReadSpoolRequest) (*nodev1.ReadSpoolResponse, error) {
	return &nodev1.ReadSpoolResponse{}, nil
}
