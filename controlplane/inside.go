package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// self is what a workload may know of its sandbox. It is kept apart from the API's message, which names secrets.
type self struct {
	ID         string          `json:"id"`
	Project    string          `json:"project"`
	ParentID   string          `json:"parent_id"`
	ForkIndex  int32           `json:"fork_index"`
	ForkBudget int32           `json:"fork_budget"`
	Template   string          `json:"template"`
	Runtime    string          `json:"runtime"`
	Workspace  string          `json:"workspace"`
	VCPU       int32           `json:"vcpu"`
	MemoryMiB  int32           `json:"memory_mib"`
	DiskMiB    int32           `json:"disk_mib"`
	Metadata   json.RawMessage `json:"metadata"`
	ExpiresAt  time.Time       `json:"expires_at"`
	OnTimeout  string          `json:"on_timeout"`
}

// forked answers a fork from inside: in the parent, and in each child that has its memory.
type forked struct {
	ID       string   `json:"id"`
	Child    bool     `json:"child"`
	Index    int32    `json:"index"`
	Children []string `json:"children"`
	Restored string   `json:"restored"`
}

// answerQuestion serves a request on a sandbox's own socket. The node says which sandbox, and the guest all else.
func (p *Plane) answerQuestion(ctx context.Context, node *fleet.Node, q *nodev1.Question) error {
	row, err := p.queries.GetSandboxOnNode(ctx, db.GetSandboxOnNodeParams{ID: q.SandboxId, Node: node.Name})
	if err != nil {
		return whenAbsent(err, nil)
	}
	ctx, _ = WithRequestID(ctx)
	result, err := p.serveInside(ctx, row, q)
	status := http.StatusOK
	if err != nil {
		e := fault.From(err)
		if result, status = e, http.StatusBadRequest; e.Code == fault.RouteNotFound {
			status = http.StatusNotFound
		} else if e.Code == fault.RateLimited || e.Code == fault.QuotaExceeded {
			status = http.StatusTooManyRequests
		} else if e.Code.Describe().Retryable() {
			p.config.Log.WarnContext(ctx, "a request from inside a sandbox failed", "sandbox", row.ID, "error", err)
			status = http.StatusServiceUnavailable
		}
	}
	body, _ := json.Marshal(result)
	return node.Answer(ctx, q, status, body)
}

func (p *Plane) serveInside(ctx context.Context, row db.Sandbox, q *nodev1.Question) (any, error) {
	// Its processes may be running before its row says so.
	for row.State == stateStarting || row.State == stateResuming {
		time.Sleep(20 * time.Millisecond)
		if err := p.reread(ctx, &row); err != nil {
			return nil, err
		}
	}
	target, err := url.Parse(q.Target)
	switch {
	case err == nil && q.Method == http.MethodGet && target.Path == "/self":
		return self{
			row.ID, row.Project, row.ParentID, row.ForkIndex, row.ForkBudget, cmp.Or(row.Template, row.Image), row.Runtime, row.Workspace,
			row.Vcpu, row.MemoryMib, row.DiskMib, row.Metadata, row.ExpiresAt.UTC(), row.OnTimeout,
		}, nil
	case err == nil && q.Method == http.MethodPost && target.Path == "/fork":
		return p.forkInside(ctx, row, q, cmp.Or(target.Query().Get("count"), "1"))
	}
	return nil, fault.New(fault.RouteNotFound, "there is no %.10s %.100s", q.Method, q.Target).
		Because("The socket has two routes.").Remedy("Use GET /self, or POST /fork?count=N.")
}

// insideKey starts the idempotency key of a fork from inside.
const insideKey = "from inside: "

func (p *Plane) forkInside(ctx context.Context, row db.Sandbox, q *nodev1.Question, count string) (any, error) {
	key := insideKey + q.Id
	if valueOr(row.ForkKey, "") == key {
		return forked{ID: row.ID, Child: true, Index: row.ForkIndex, Children: []string{}, Restored: keptMemory}, nil
	} else if q.Inherited {
		return nil, fault.New(fault.Canceled, "the request was made in the sandbox that this one is a copy of").
			Because("It was under way when another fork, or a snapshot, was made.").Remedy("Ask again if this copy is to fork too.")
	}
	n, err := strconv.ParseInt(count, 10, 32)
	if err != nil {
		return nil, invalid("count is %.30q, which is no number", count)
	}
	who, err := p.creator(ctx, row)
	if err != nil {
		return nil, err
	}
	who.through = factsOf(row)
	// Only its creator can agree to copies of a secret.
	children, err := p.fork(ctx, who, &hutchv1.ForkSandboxRequest{SandboxId: row.ID, Count: new(int32(n)), IdempotencyKey: key, InheritSecrets: row.InheritSecrets}, true)
	res := forked{ID: row.ID}
	for _, child := range children {
		res.Children, res.Restored = append(res.Children, child.ID), child.Restored
	}
	return res, err
}

// creator returns whoever created a sandbox, if that credential still works.
func (p *Plane) creator(ctx context.Context, row db.Sandbox) (Actor, error) {
	credential, err := p.queries.GetCredential(ctx, db.GetCredentialParams{OrgID: row.OrgID, ID: row.CreatedBy})
	if err != nil {
		return Actor{}, err
	}
	who, err := p.actor(ctx, string(credential.Digest), row.Project)
	if fault.Is(err, fault.Unauthenticated) || err == nil && who.project == "" {
		err = fault.New(fault.PermissionDenied, "the credential that created the sandbox no longer works").
			Because("It has expired, or been revoked.").Remedy("Do it through the API, with another.")
	}
	return who, err
}
