package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Verdicts are all that a connection can have.
var Verdicts = []string{netrecord.Allowed, netrecord.Denied, netrecord.Failed, netrecord.Cut, netrecord.Withheld, netrecord.Held}

// drainTime bounds one drain of a spool that is being filled.
const drainTime = 2 * time.Second

// drainSpool stores a node's network records. The node forgets them only once they are committed.
func (p *Plane) drainSpool(ctx context.Context, node *fleet.Node) error {
	// One at a time, or callers who list connections could hold all of the database's while they wait their turn.
	node.Draining.Lock()
	defer node.Draining.Unlock()
	for acknowledged, began := int64(0), time.Now(); ; {
		batch, err := node.ReadSpool(ctx, acknowledged)
		if err != nil || len(batch.Records) == 0 || time.Since(began) > drainTime {
			return err
		}
		records, err := netrecord.Latest(batch.Records)
		if err == nil {
			err = p.storeConnections(ctx, node.Name, slices.DeleteFunc(records, implausible))
		}
		if err != nil {
			return err
		}
		acknowledged = batch.End
	}
}

func (p *Plane) storeConnections(ctx context.Context, node string, records []netrecord.Record) error {
	// Not cancelled with its caller, which would cost the connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		q := db.New(tx)
		if err := q.LockSpool(ctx, node); err != nil {
			return err
		}
		news, err := recordFlows(ctx, tx, node, records)
		if err != nil || len(news) == 0 {
			return err
		}
		if err := cmp.Or(noteDialled(ctx, q, news), p.noteMisses(ctx, q, news)); err != nil {
			return err
		}
		for i := range news {
			// The list has no use for these, and jsonb can't hold every string that they may.
			news[i].Actions, news[i].PolicyRule = nil, ""
		}
		encoded, _ := json.Marshal(news)
		sandboxes, err := q.StoreConnections(ctx, encoded)
		for _, s := range sandboxes {
			if err == nil && s.Kept > limits.KeptConnections {
				err = q.DropOldestConnections(ctx, db.DropOldestConnectionsParams{SandboxID: s.SandboxID, Excess: int32(s.Kept - limits.KeptConnections)})
			}
		}
		return err
	})
}

// ListConnections returns a page of what a sandbox did on the network.
func (p *Plane) ListConnections(ctx context.Context, who Actor, req *hutchv1.ListConnectionsRequest) (*hutchv1.ListConnectionsResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	var row db.Sandbox
	res := &hutchv1.ListConnectionsResponse{}
	err := p.perform(ctx, who, p.repeatable(ctx, onSandbox(action{
		name: "network.list_connections", needs: SandboxRead, sandbox: req.SandboxId, invalid: cmp.Or(invalidPage, checkVerdict(req.Verdict)),
		act: func(ctx context.Context, _ details) error {
			var err error
			if res.Connections, res.NextPageToken, err = p.connections(ctx, who, row, req.Verdict, page); err != nil {
				return err
			}
			total, err := p.queries.GetTraffic(ctx, db.GetTrafficParams{OrgID: who.orgID, SandboxID: row.ID})
			res.BytesSent, res.BytesReceived = total.Sent, total.Received
			return err
		},
	}, &row, getSandbox(who, req.SandboxId))))
	return answer(res, err)
}

func checkVerdict(verdict string) error {
	if verdict != "" && !slices.Contains(Verdicts, verdict) {
		return invalid("there is no verdict %.30q", verdict).Remedy("Use one of: %s.", strings.Join(Verdicts, ", "))
	}
	return nil
}

func (p *Plane) connections(ctx context.Context, who Actor, row db.Sandbox, verdict string, page page) (list []*hutchv1.Connection, next string, err error) {
	if node, err := p.fleet.Node(row.Node); err == nil && node.Up() && page.beforeTime.Equal(endOfTime) && !refreshing(ctx) {
		_ = p.drainSpool(ctx, node) // If that fails, the list lacks the latest.
	}
	rows, err := p.queries.ListConnections(ctx, db.ListConnectionsParams{
		OrgID: row.OrgID, SandboxID: row.ID, Verdict: verdict, BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
	})
	if err != nil {
		return nil, "", err
	}
	rows, next = cutPage(page, rows, func(c db.Connection) (time.Time, string) { return c.StartedAt, c.ID })
	for _, c := range rows {
		list = append(list, &hutchv1.Connection{
			Id: c.ID, StartedAt: timestamppb.New(c.StartedAt), EndedAt: timestamp(cmp.Or(c.EndedAt, row.EndedAt)), Protocol: c.Protocol, Host: c.Host, Port: c.Port,
			Request: c.Request, Verdict: c.Verdict, Rule: c.Rule, BytesSent: c.BytesSent, BytesReceived: c.BytesReceived, Secrets: c.Secrets,
		})
	}
	return list, next, p.suggestRules(ctx, who, row, list)
}

// exits turns a command's replies into its exit, with what it was denied if it failed.
type exits struct {
	node      *fleet.Node
	sandboxID string
	startedAt time.Time
	// asked keeps an agent that sends many exits from having the node asked for each.
	asked bool
}

// clockSlack allows for a virtual machine's clock, which is a little behind its host's.
const clockSlack = time.Second

func (e *exits) message(ctx context.Context, reply *guestproto.Reply) *hutchv1.Exit {
	if reply.Process != nil {
		e.startedAt = time.Unix(0, reply.Process.StartedAt)
	}
	exit := exitMessage(reply.Exit)
	if exit.GetCode() != 0 && !e.asked {
		endedAt := time.Unix(0, cmp.Or(reply.Exit.EndedAt, time.Now().UnixNano()))
		// Without them, the result is still the command's.
		res, _ := e.node.ListDenials(ctx, &nodev1.ListDenialsRequest{
			SandboxId: e.sandboxID, Since: timestamppb.New(e.startedAt), Until: timestamppb.New(endedAt.Add(clockSlack)),
		})
		exit.Denials, e.asked = res.GetDenials(), true
	}
	return exit
}
