package fleet

import (
	"context"
	"net/netip"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// Addresses returns those of all nodes, as far as they are known.
func (f *Fleet) Addresses() (addresses []netip.Addr) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, n := range f.nodes {
		if literal, err := netip.ParseAddrPort(n.address); err == nil && !n.settings.Unproven {
			addresses = append(addresses, literal.Addr().Unmap())
		} else if peer := n.peer.Load(); peer != nil {
			addresses = append(addresses, *peer)
		}
	}
	return addresses
}

func ask[Req, Res any](ctx context.Context, n *Node, call func(context.Context, *Req) (*Res, error), req *Req) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	res, err := call(ctx, req)
	if err == nil {
		n.heard.Store(time.Now().UnixNano())
	}
	return res, n.explain(err)
}

// SetEgress gives sandboxes their bundles, by id, in as many calls as their size takes.
func (n *Node) SetEgress(ctx context.Context, bundles map[string]*nodev1.Bundle) error {
	batch, size, left := map[string]*nodev1.Bundle{}, 0, len(bundles)
	for id, bundle := range bundles {
		batch[id], size, left = bundle, size+proto.Size(bundle), left-1
		if left == 0 || size > limits.MiB {
			if _, err := ask(ctx, n, n.rpc.SetEgress, &nodev1.SetEgressRequest{Bundles: batch}); err != nil {
				return err
			}
			batch, size = map[string]*nodev1.Bundle{}, 0
		}
	}
	return nil
}

// SyncEgress returns which bundles the node has, and whether it wants a lease. An older Hutch takes it for a renewal.
func (n *Node) SyncEgress(ctx context.Context, nodes []netip.Addr) (*nodev1.SyncEgressResponse, error) {
	return n.syncEgress(ctx, nodes, &nodev1.SyncEgressRequest{})
}

func (n *Node) syncEgress(ctx context.Context, nodes []netip.Addr, req *nodev1.SyncEgressRequest) (*nodev1.SyncEgressResponse, error) {
	req.Grants = true
	for _, address := range nodes {
		req.NodeAddresses = append(req.NodeAddresses, address.String())
	}
	return ask(ctx, n, n.rpc.SyncEgress, req)
}

// ReadSpool acknowledges the node's network records up to an earlier response's end, and returns the next.
func (n *Node) ReadSpool(ctx context.Context, acknowledged int64) (*nodev1.ReadSpoolResponse, error) {
	return ask(ctx, n, n.rpc.ReadSpool, &nodev1.ReadSpoolRequest{Acknowledged: acknowledged})
}

// ListDenials returns what a sandbox was denied between two times.
func (n *Node) ListDenials(ctx context.Context, req *nodev1.ListDenialsRequest) (*nodev1.ListDenialsResponse, error) {
	return ask(ctx, n, n.rpc.ListDenials, req)
}

// ListPetitions returns what the node holds. It waits a moment for something new.
func (n *Node) ListPetitions(ctx context.Context) (*nodev1.ListPetitionsResponse, error) {
	return ask(ctx, n, n.rpc.ListPetitions, &nodev1.ListPetitionsRequest{})
}

// AnswerPetition lets a held connection or request go on, refuses it, or has it wait.
func (n *Node) AnswerPetition(ctx context.Context, answer *nodev1.AnswerPetitionRequest) error {
	_, err := ask(ctx, n, n.rpc.AnswerPetition, answer)
	return err
}
