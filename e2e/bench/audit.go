package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/internal/postgres"
	hutch "hutch.dev/hutch/sdk/go"
)

const (
	fewRecords, manyRecords = 10_000, 1_000_000
	recordRate              = 5000
	steadyFor               = 15 * time.Second
)

// insertRecords queues the records numbered from $2 to $3, as the intents and outcomes of calls. Among the first ten thousand,
// and only there, each filter below has a few hundred: so without its index, a search would have to pass over all the others.
const insertRecords = `INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details, delegation, policies)
	SELECT $1, 'default', left(md5((n / 2)::text), 26), clock_timestamp(), 'key', actor, 'p' || actor,
		CASE rare WHEN 1 THEN 'volume.create' ELSE (ARRAY['process.exec', 'files.read', 'files.write', 'egress.http', 'sandbox.get'])[1 + n / 2 % 5] END,
		CASE rare WHEN 2 THEN 'rare' ELSE left(md5((n / 200)::text), 26) END,
		CASE WHEN n % 2 = 0 THEN 'intent' WHEN rare = 5 THEN 'policy_blocked' ELSE 'ok' END,
		CASE n % 2 WHEN 0 THEN json_build_object('command', 'python -m pytest tests/test_' || n || '.py', 'cwd', '/workspace', 'process', md5(n::text))
			ELSE json_build_object('duration_us', n, 'exit_code', 0) END,
		ARRAY['person:p' || actor, 'key:' || actor], '{org@1}'
	FROM generate_series($2::integer, $3::integer) n, LATERAL (SELECT CASE WHEN n < 10000 THEN n / 2 % 20 END AS rare) r,
		LATERAL (SELECT CASE rare WHEN 3 THEN 'rare' ELSE left(md5((n / 2 % 7)::text), 26) END AS actor) a`

// trail is one org's, in an installation of its own.
type trail struct {
	*installation
	// pool has the server's own role.
	pool  *pgxpool.Pool
	orgID string
	count int
}

func (b *bench) audit(ctx context.Context) error {
	// A directory of its own, so that no other measure pays for the million records.
	own := *b
	own.dir = filepath.Join(b.dir, "audit")
	defer os.RemoveAll(own.dir)
	if err := os.Mkdir(own.dir, 0o700); err != nil {
		return err
	}
	return own.with(ctx, "0", func(ctx context.Context, in *installation) (err error) {
		t := &trail{installation: in, orgID: in.Env("admin.env")["HUTCH_ORG"]}
		if t.pool, err = pgxpool.New(ctx, postgres.AppURL(filepath.Join(string(in.DataDir), "postgres"))+"&pool_max_conns=10"); err != nil {
			return err
		}
		defer t.pool.Close()
		return b.measureTrail(ctx, t)
	})
}

func (b *bench) measureTrail(ctx context.Context, t *trail) error {
	if _, err := t.fill(ctx, fewRecords); err != nil {
		return err
	}
	filters := []hutch.AuditFilter{
		{Until: time.Now()}, {Actor: "key:rare"}, {Actor: "person:prare"}, {Sandbox: "rare"}, {Action: "volume.create"}, {Action: "volume.*"},
		{Outcome: "policy_blocked"}, {Action: "process.exec", Outcome: "policy_blocked"},
	}
	names := []string{"time", "actor", "person", "sandbox", "action", "category", "outcome", "action and outcome"}
	small, smallErr := t.pages(ctx, filters)
	smallKiB, _, err := t.verify(ctx)
	if err := errors.Join(smallErr, err); err != nil {
		return err
	}

	rate, wait, err := t.steady(ctx)
	if err != nil {
		return err
	}
	b.report("audit: one org writes 5,000 records a second", fmt.Sprintf("%.0f a second, each sealed within %.2f s", rate, wait.Seconds()), "",
		"all of them, within 1 s", rate >= 0.99*recordRate && wait <= time.Second)
	if rate, err = t.fill(ctx, manyRecords); err != nil {
		return err
	}
	b.report("audit: one org's flood, up to a million", fmt.Sprintf("%.0f sealed a second", rate), "", "5,000 or more", rate >= recordRate)

	largeKiB, took, err := t.verify(ctx)
	if err != nil {
		return err
	}
	b.report("audit: export and verify a million", fmt.Sprintf("%d MiB, in %.0f s", largeKiB>>10, took.Seconds()),
		fmt.Sprintf("ten thousand %d MiB", smallKiB>>10), "8 MiB more at most", largeKiB <= smallKiB+8<<10)
	large, err := t.pages(ctx, filters)
	for i := range large {
		b.compare("audit: a page of a million, by "+names[i], "ten thousand", []timings{large[i], small[i]}, 2)
	}
	return err
}

// wait returns the age of the oldest record that is not sealed, or 0.
func (t *trail) wait(ctx context.Context) (age time.Duration, err error) {
	err = t.pool.QueryRow(ctx, `SELECT coalesce(clock_timestamp() - (SELECT at FROM records WHERE org_id = $1 ORDER BY seq LIMIT 1), '0')`, t.orgID).Scan(&age)
	return age, err
}

// drain returns the longest wait that it sees until writing is over and all is sealed.
func (t *trail) drain(ctx context.Context, writing context.Context) (longest time.Duration, err error) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		over := writing.Err() != nil
		age, err := t.wait(ctx)
		if longest = max(longest, age); err != nil || over && age == 0 {
			return longest, err
		}
	}
}

// fill adds records as fast as they are sealed, and returns that rate.
func (t *trail) fill(ctx context.Context, total int) (float64, error) {
	began, added := time.Now(), total-t.count
	for t.count < total {
		age, err := t.wait(ctx)
		if next := min(total, t.count+fewRecords); err == nil && age < 2*time.Second {
			_, err = t.pool.Exec(ctx, insertRecords, t.orgID, t.count, next-1)
			t.count = next
		}
		if time.Sleep(50 * time.Millisecond); err != nil {
			return 0, err
		}
	}
	written, stop := context.WithCancel(ctx)
	stop()
	_, err := t.drain(ctx, written)
	return float64(added) / time.Since(began).Seconds(), err
}

// steady has eight writers commit ten records at a time, at the target's pace. It returns the rate reached, and the longest wait to be sealed.
func (t *trail) steady(ctx context.Context) (rate float64, longest time.Duration, err error) {
	const writers, each, total = 8, 10, int(recordRate * steadyFor / time.Second)
	group, writing := errgroup.WithContext(ctx)
	began := time.Now()
	for w := range writers {
		group.Go(func() (err error) {
			for n := w * each; n < total && err == nil; n += writers * each {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / recordRate)))
				_, err = t.pool.Exec(ctx, insertRecords, t.orgID, t.count+n, t.count+n+each-1)
			}
			return err
		})
	}
	written := make(chan error)
	go func() {
		err := group.Wait()
		rate = float64(total) / time.Since(began).Seconds()
		written <- err
	}()
	longest, err = t.drain(ctx, writing)
	err = errors.Join(err, <-written)
	t.count += total
	return rate, longest, err
}

// pages times the first page of each search, through the API.
func (t *trail) pages(ctx context.Context, filters []hutch.AuditFilter) ([]timings, error) {
	var searches []contender
	for _, f := range filters {
		searches = append(searches, func(ctx context.Context) (func() error, error) {
			found := 0
			for _, err := range t.admin.SearchAudit(ctx, f) {
				if found++; err != nil || found == 100 {
					return nil, err
				}
			}
			return nil, fmt.Errorf("%+v finds only %d", f, found)
		})
	}
	return race(ctx, pace{3, min(*samples, 30), 0}, searches...)
}

// verify pipes an export into `hutch audit verify`, and returns the most memory that this held.
func (t *trail) verify(ctx context.Context) (peakKiB int, took time.Duration, err error) {
	var out bytes.Buffer
	cmd, began := exec.CommandContext(ctx, filepath.Join(*bin, "hutch"), "audit", "verify", "-"), time.Now()
	cmd.Stdout, cmd.Stderr = &out, &out
	in, err := cmd.StdinPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return 0, 0, err
	}
	err = t.admin.ExportAudit(ctx, hutch.AuditFilter{}, "jsonl", in)
	// Not from its rusage, which counts what this process held when it forked.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	err = errors.Join(err, in.Close(), cmd.Wait())
	number := func(pattern string, text []byte) (n int) {
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			n, _ = strconv.Atoi(string(match[1]))
		}
		return n
	}
	if peakKiB = number(`VmHWM:\s*(\d+)`, status); err != nil || peakKiB == 0 || number(`Records 1 to (\d+)`, out.Bytes()) < t.count {
		return 0, 0, errors.Join(fmt.Errorf("verify %d records: %s", t.count, &out), err)
	}
	return peakKiB, time.Since(began), nil
}
