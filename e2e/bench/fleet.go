package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var manyNodes = flag.Int("nodes", 1000, "how many nodes to simulate, each with a hundred sandboxes")

const (
	fewNodes, sandboxesEach = 10, 100
	// fleetPatience is for the first round of a large fleet.
	fleetPatience = 10 * time.Minute
)

var onSimulated = hutch.Options{NodeLabels: map[string]string{"kind": "simulated"}}

// simulation is a real replica and database, with simulated nodes.
type simulation struct {
	*installation
	conn    *pgx.Conn
	nodes   []*simulated
	serving sync.WaitGroup
	// model is the id of a sandbox that the API has made, of which the others are copies.
	model string
}

// fleet times creates with few nodes, and then with many. Side by side, the large fleet's upkeep would slow the small one too.
func (b *bench) fleet(ctx context.Context) error {
	own := *b
	own.dir = filepath.Join(b.dir, "fleet")
	defer os.RemoveAll(own.dir)
	if err := os.Mkdir(own.dir, 0o700); err != nil {
		return err
	}
	s := &simulation{}
	defer s.serving.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return own.with(ctx, "0", func(ctx context.Context, in *installation) (err error) {
		if s.conn, err = in.Database(ctx); err != nil {
			return err
		}
		defer s.conn.Close(ctx)
		model, err := in.client.Create(ctx, hutch.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, model.Terminate(ctx)) }()
		s.installation, s.model = in, model.ID
		return b.measureFleet(ctx, s)
	})
}

func (b *bench) measureFleet(ctx context.Context, s *simulation) error {
	few, err := s.timeCreates(ctx, fewNodes)
	if err != nil {
		return err
	}
	many, err := s.timeCreates(ctx, *manyNodes)
	if err != nil {
		return err
	}
	size := fmt.Sprintf("%d simulated nodes and %d sandboxes", *manyNodes, *manyNodes*sandboxesEach)
	b.compare("a create among "+size, "10 nodes", []timings{many, few}, 2)

	const watched = 90 * time.Second
	replica, all := cpuOf(s.server.PID()), cpuOfTree(s.server.PID())
	s.gaps()
	time.Sleep(watched)
	replica, all = cpuOf(s.server.PID())-replica, cpuOfTree(s.server.PID())-all
	compare, store := s.gaps()
	b.report("their upkeep, in cores", fmt.Sprintf("replica %.2f, database %.2f", replica.Seconds()/watched.Seconds(), (all-replica).Seconds()/watched.Seconds()), "", "", true)
	b.report("the longest that one waited", fmt.Sprintf("%.0f s for a comparison, %.0f s to store usage", compare.Seconds(), store.Seconds()), "", "", true)

	var running, metered int
	err = s.conn.QueryRow(ctx, `SELECT count(*), count(*) FILTER (WHERE EXISTS (SELECT FROM usage_windows w WHERE w.sandbox_id = s.id))
		FROM sandboxes s WHERE state = 'running' AND suspended_at IS NULL AND id <> $1`, s.model).Scan(&running, &metered)
	b.report("of those sandboxes", fmt.Sprintf("%d run, %d are metered", running, metered), "", "all", running == *manyNodes*sandboxesEach && metered == running)
	return err
}

// timeCreates grows the fleet, and waits until the replica has been round all of it.
func (s *simulation) timeCreates(ctx context.Context, nodes int) (timings, error) {
	if err := s.grow(ctx, nodes); err != nil {
		return nil, err
	}
	for grown := time.Now(); ; time.Sleep(time.Second) {
		if compare, store := s.gaps(); max(compare, store) < time.Since(grown) {
			break
		} else if time.Since(grown) > fleetPatience {
			return nil, fmt.Errorf("the replica has not been round %d nodes:\n%s", nodes, s.server.Output())
		}
	}
	results, err := race(ctx, pace{warmUps: 50, samples: 5 * *samples, rest: 20 * time.Millisecond}, func(ctx context.Context) (func() error, error) {
		sb, err := s.client.Create(ctx, onSimulated)
		return func() error { return sb.Terminate(ctx) }, err
	})
	return results[0], err
}

func (s *simulation) gaps() (compare, store time.Duration) {
	for _, n := range s.nodes {
		c, u := n.gaps()
		compare, store = max(compare, c), max(store, u)
	}
	return compare, store
}

// grow adds nodes, and as many paying orgs. Each org's sandboxes are spread over as many nodes as they can be.
func (s *simulation) grow(ctx context.Context, total int) error {
	keys, err := keyring.Load(filepath.Join(string(s.DataDir), "keys.json"))
	if err != nil {
		return err
	}
	var names, addresses, orgs, sandboxes, homes, owners []string
	for range total - len(s.nodes) {
		orgs = append(orgs, ids.New())
	}
	for i := range orgs {
		name, n := fmt.Sprint("simulated-", len(s.nodes)), &simulated{sandboxes: map[string]*simulatedSandbox{}}
		identity, err := keys.Authority.IssueNode(name)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.1.%d.%d:0", len(s.nodes)/250, 1+len(s.nodes)%250))
		if err != nil {
			return err
		}
		for j := range sandboxesEach {
			id := ids.New()
			n.sandboxes[id] = &simulatedSandbox{began: time.Now(), version: 1 << 40}
			sandboxes, homes, owners = append(sandboxes, id), append(homes, name), append(owners, orgs[(i+j)%len(orgs)])
		}
		s.nodes, names, addresses = append(s.nodes, n), append(names, name), append(addresses, listener.Addr().String())
		s.serving.Go(func() { _ = n.serve(ctx, listener, identity) })
	}
	var batch pgx.Batch
	batch.Queue(`INSERT INTO orgs (id, name, plan) SELECT id, id, 'pro' FROM unnest($1::text[]) id`, orgs)
	batch.Queue(`INSERT INTO projects (org_id, name) SELECT unnest($1::text[]), 'default'`, orgs)
	batch.Queue(`INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, scopes)
		SELECT id, id, 'default', 'key', operator_id, 'key', '', id::bytea, '{}' FROM unnest($1::text[]) id, installation`, orgs)
	if err := s.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	for _, org := range orgs {
		if _, err := s.admin.GrantCredit(ctx, org, 1000*hutch.Dollar, "", "bench"); err != nil {
			return err
		}
	}
	batch = pgx.Batch{} // One transaction, or the nodes' sandboxes would be taken for strays.
	batch.Queue(`INSERT INTO nodes (name, address, labels) SELECT unnest($1::text[]), unnest($2::text[]), '{"kind": "simulated"}'`, names, addresses)
	batch.Queue(`INSERT INTO sandboxes SELECT copy.* FROM sandboxes model, unnest($2::text[], $3::text[], $4::text[]) AS own(id, node, org),
		jsonb_populate_record(model, jsonb_build_object('id', own.id, 'node', own.node, 'org_id', own.org, 'created_by', own.org,
			'idempotency_key', NULL, 'expires_at', now() + interval '1 hour')) copy WHERE model.id = $1`, s.model, sandboxes, homes, owners)
	if err := s.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	_, err = s.conn.Exec(ctx, "ANALYZE")
	return err
}

// cpuOf returns the CPU time of a process, and cpuOfTree that with its descendants' that are alive.
func cpuOf(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var ticks int64
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 12 {
		for _, field := range fields[11:13] {
			n, _ := strconv.ParseInt(field, 10, 64)
			ticks += n
		}
	}
	return time.Duration(ticks) * time.Second / 100
}

func cpuOfTree(pid int) time.Duration {
	total := cpuOf(pid)
	for _, p := range testhost.Descendants(pid) {
		total += cpuOf(p.PID)
	}
	return total
}
