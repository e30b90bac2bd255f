package node

import (
	"context"
	"maps"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/nodefleet/egress"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func (s service) SetEgress(ctx context.Context, req *nodev1.SetEgressRequest) (*nodev1.SetEgressResponse, error) {
	// All at once, so that no sandbox holds up another's.
	var group errgroup.Group
	for id, bundle := range req.Bundles {
		group.Go(func() error {
			// A sandbox that is starting gets the bundle that it was created with. The next sync finds that out.
			if door := s.door(id); door != nil {
				if err := door.Set(bundle); err != nil {
					return s.public(ctx, fault.New(fault.Internal, "the node can't read a sandbox's rules").Wrap(err), id)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, rpcerr.Encode(fault.From(err), "")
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
	res := &nodev1.SyncEgressResponse{Versions: map[string]int64{}, Spooled: s.egress.Spool.Pending(), Questions: s.questions.hand()}
	if req.Grant != nil {
		res.RidOf = s.dropStale(req.Stale)
		s.egress.Grant(req.Grant)
	} else if !req.Grants {
		s.egress.Renew()
	}
	if s.egress.LeaseDue() {
		res.Stamp = s.egress.Stamp()
	}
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

func (s service) ReadSpool(ctx context.Context, req *nodev1.ReadSpoolRequest) (*nodev1.ReadSpoolResponse, error) {
	records, end, err := s.egress.Spool.Read(req.Acknowledged)
	if err != nil {
		return nil, rpcerr.Encode(s.public(ctx, err, ""), "")
	}
	return &nodev1.ReadSpoolResponse{Records: records, End: end}, nil
}

func (s service) ListDenials(_ context.Context, req *nodev1.ListDenialsRequest) (*nodev1.ListDenialsResponse, error) {
	res := &nodev1.ListDenialsResponse{}
	if door := s.door(req.SandboxId); door != nil {
		res.Denials = door.Denials(req.Since.AsTime(), req.Until.AsTime())
	}
	return res, nil
}

// door returns nil for a sandbox that is unknown, or has yet to get a box.
func (n *Node) door(id string) *egress.Door {
	if s := n.find(id); s != nil {
		return s.door.Load()
	}
	return nil
}
