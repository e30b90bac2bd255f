package fleet

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/rpcerr"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	"hutch.dev/hutch/proto/hutch/node/v1/nodev1connect"
)

const (
	statusPatience = 5 * time.Second
	// lifecyclePatience has room for a long queue of starts.
	lifecyclePatience = 2 * time.Minute
)

// Node is this replica's way to one node.
type Node struct {
	Name string
	// Draining is held by whoever takes the node's spooled records.
	Draining sync.Mutex

	address string
	// HTTP/1.1, a connection for each call: on a shared one, a sandbox that reads slowly would hold up the others.
	transport *http.Transport
	rpc       nodev1connect.NodeServiceClient
	trunks    trunks
	wires     *wires
	// trust never changes. declared is the tier as the node gives it.
	trust    Trust
	declared atomic.Pointer[string]
	// hosts says of scopes that it has named whether it has had their orgs' sandboxes.
	hosts sync.Map

	// settings are guarded by the fleet's mutex.
	settings Settings
	// status is its last answer, and up whether that was to the last question.
	status atomic.Pointer[nodev1.GetStatusResponse]
	up     atomic.Bool
	back   chan struct{}
	// cantFreeze means that it doesn't know SetSuspended.
	cantFreeze atomic.Bool
	// heard is when it last answered, or became known, in Unix nanoseconds.
	heard atomic.Int64
	// recorded, lost and lapsed are what this replica and the database have told each other of it.
	recorded     atomic.Pointer[time.Time]
	lost, lapsed atomic.Bool
	// load is the node's last count of sandboxes, with this replica's changes since.
	load   atomic.Int32
	recent recent
	// peer is the address at which it was last reached.
	peer atomic.Pointer[netip.Addr]
}

func newNode(name, address string, identity Identity) *Node {
	n := &Node{Name: name, address: address, wires: new(wires), transport: &http.Transport{
		MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute, DisableCompression: true, ExpectContinueTimeout: time.Minute,
	}}
	n.back = make(chan struct{}, 1)
	n.heard.Store(time.Now().UnixNano())
	n.transport.DialTLSContext = n.dialTLS(identity)
	n.rpc = nodev1connect.NewNodeServiceClient(&http.Client{Transport: traced{n}, CheckRedirect: stayPut}, "https://"+address,
		connect.WithReadMaxBytes(limits.Request), connect.WithAcceptCompression("gzip", nil, nil))
	return n
}

func (n *Node) explain(err error) error {
	if err == nil {
		return nil
	}
	if e := rpcerr.Decode(err); e != nil {
		return e
	} else if n.trust.Revoked {
		return fault.New(fault.NodeUnavailable, "node %s has been revoked", n.Name).Because("The operator has shut it out.")
	}
	return fault.New(fault.NodeUnavailable, "node %s can't be reached", n.Name).Wrap(err)
}

// Up reports whether the node answered when it was last asked.
func (n *Node) Up() bool { return n.up.Load() }

// Back tells its one reader that the node has come up.
func (n *Node) Back() <-chan struct{} { return n.back }

// Answers asks it now.
func (n *Node) Answers(ctx context.Context) bool {
	_, err := n.Status(ctx)
	return err == nil
}

// MemoryFit returns what the node last said of the memory that it can restore.
func (n *Node) MemoryFit() string { return n.status.Load().GetMemoryFit() }

// Status asks the node what it is and what it runs. Placement goes by the last answer.
func (n *Node) Status(ctx context.Context) (*nodev1.GetStatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	status, err := n.rpc.GetStatus(ctx, &nodev1.GetStatusRequest{})
	if err == nil {
		n.believe(status)
		n.status.Store(status)
		n.heard.Store(time.Now().UnixNano())
	}
	if was := n.up.Swap(err == nil); err == nil && !was {
		select {
		case n.back <- struct{}{}:
		default:
		}
	}
	n.load.Store(int32(len(status.GetSandboxes())))
	n.recent.reset(status)
	return status, n.explain(err)
}

// Create starts a sandbox, and reports whether it came from the node's pool.
func (n *Node) Create(ctx context.Context, req *nodev1.CreateSandboxRequest) (fromPool bool, err error) {
	res, err := n.Start(ctx, req)
	return res.GetFromPool(), err
}

// Start is Create with all of the answer.
func (n *Node) Start(ctx context.Context, req *nodev1.CreateSandboxRequest) (*nodev1.CreateSandboxResponse, error) {
	patience := lifecyclePatience
	if !req.OnlyFromPool {
		patience += limits.MaxReadySeconds * time.Second
	}
	if req.SnapshotId != "" || len(req.Volumes) > 0 {
		patience += checkPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ended := n.noteStart(req)
	res, err := n.rpc.CreateSandbox(ctx, n.asDeclared(req))
	err = n.explain(err)
	ended(res, err)
	return res, err
}

// Destroy frees all that the node has of a sandbox.
func (n *Node) Destroy(ctx context.Context, id string) error { return n.destroy(ctx, id, nil) }

// DestroyAt is Destroy unless the sandbox has passed that epoch.
func (n *Node) DestroyAt(ctx context.Context, id string, epoch int64) error {
	return n.destroy(ctx, id, &epoch)
}

func (n *Node) destroy(ctx context.Context, id string, epoch *int64) error {
	ctx, cancel := context.WithTimeout(ctx, lifecyclePatience)
	defer cancel()
	_, err := n.rpc.DestroySandbox(ctx, &nodev1.DestroySandboxRequest{SandboxId: id, Epoch: epoch})
	n.load.Add(-1)
	return n.explain(err)
}

// Call makes one call to a sandbox's agent. Upload may be nil.
func (n *Node) Call(ctx context.Context, sandboxID string, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
	return n.relay(ctx, "/guest/"+sandboxID, req, upload, h)
}

// Peek is a Call that doesn't count as the sandbox's activity.
func (n *Node) Peek(ctx context.Context, sandboxID string, req *guestproto.Request, h guestproto.Handlers) error {
	return n.relay(ctx, "/peek/"+sandboxID, req, nil, h)
}

func (n *Node) relay(ctx context.Context, path string, req *guestproto.Request, upload io.Reader, h guestproto.Handlers) error {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+n.address+path, guestproto.Encode(req, upload))
	if err != nil {
		return err
	}
	if upload != nil {
		post.Header.Set("Expect", "100-continue")
	}
	sent := time.Now()
	res, err := n.send(post)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if err := receive(res, req.Op, sent, h); err != nil {
		return err
	}
	// Reaching the body's end keeps the connection for the next call.
	_, _ = res.Body.Read(make([]byte, 1))
	return nil
}

// send makes a request to one of the routes that are not Connect's.
func (n *Node) send(req *http.Request) (*http.Response, error) {
	res, err := traced{n}.RoundTrip(req)
	if err != nil || res.StatusCode == http.StatusOK {
		return res, n.explain(err)
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusNotFound && strings.HasPrefix(req.URL.Path, "/peek/") {
		return nil, Refusal{n.outdated()}
	}
	refusal := new(fault.Error)
	if err := json.NewDecoder(io.LimitReader(res.Body, limits.MiB)).Decode(refusal); err != nil {
		return nil, n.explain(err)
	}
	return nil, Refusal{refusal}
}

// Refusal is the error of a call that no agent has seen. Nothing of its upload has been read.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }
