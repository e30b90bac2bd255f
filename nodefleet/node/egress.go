package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"

	"hutch.dev/hutch/internal/rpcerr"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func (s service) SetEgress(_ context.Context, req *nodev1.SetEgressRequest) (*nodev1.SetEgressResponse, error) {
	var failures error
	for id, bundle := range req.Bundles {
		sandbox := s.find(id)
		if sandbox == nil {
			continue
		}
		// A sandbox that is starting gets the bundle that it was created with. The next sync finds that out.
		if door := sandbox.door.Load(); door != nil {
			if err := door.Set(bundle); err != nil {
				failures = errors.Join(failures, fmt.Errorf("the bundle of sandbox %s: %w", id, err))
			}
		}
	}
	if failures != nil {
		return nil, rpcerr.Encode(s.public(errors.New(failures.Error()), ""), "")
	}
	return &nodev1.SetEgressResponse{}, nil
}

func (s service) SyncEgress(_ context.Context, req *nodev1.SyncEgressRequest) (*nodev1.SyncEgressResponse, error) {
	var fleet []netip.Addr
	for _, text := range req.NodeAddresses {
		if address, err := netip.ParseAddr(text); err == nil {
			fleet = append(fleet, address)
		}
	}
	s.egress.Network.SetFleet(fleet)
	s.egress.Renew()
	res := &nodev1.SyncEgressResponse{Versions: map[string]int64{}, Spooled: s.egress.Spool.Pending()}
	s.mu.Lock()
	sandboxes := maps.Clone(s.sandboxes)
	s.mu.Unlock()
	for id, sandbox := range sandboxes {
		if door := sandbox.door.Load(); door != nil {
			res.Versions[id] = door.Version()
		}
	}
	return res, nil
}

func (s service) ReadSpool(_ context.Context, req *nodev1.ReadSpoolRequest) (*nodev1.ReadSpoolResponse, error) {
	records, end, err := s.egress.Spool.Read(req.Acknowledged)
	if err != nil {
		return nil, rpcerr.Encode(s.public(err, ""), "")
	}
	return &nodev1.ReadSpoolResponse{Records: records, End: end}, nil
}

func (s service) ListDenials(_ context.Context, req *nodev1.ListDenialsRequest) (*nodev1.ListDenialsResponse, error) {
	res := &nodev1.ListDenialsResponse{}
	if sandbox := s.find(req.SandboxId); sandbox != nil {
		if door := sandbox.door.Load(); door != nil {
			res.Denials = door.Denials(req.Since.AsTime(), req.Until.AsTime())
		}
	}
	return res, nil
}
