package faults

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	. "hutch.dev/hutch/e2e/harness"
)

func finds(t *testing.T, problems []string, want ...string) {
	t.Helper()
	Contains(t, strings.Join(problems, "\n"), want...)
}

// plantDamage takes a cluster that has passed every check.
func plantDamage(t *testing.T, l *workload) {
	ctx := context.Background()
	OK(t, l.database.with(func(conn *pgx.Conn) error {
		for _, r := range slices.Concat(always, atTheEnd) {
			if _, err := conn.Exec(ctx, "BEGIN;"+r.damage); err != nil {
				t.Errorf("planting %s: %v", r.broken, err)
			} else if len(Must(column(conn, r.find))) == 0 {
				t.Errorf("%s are not found", r.broken)
			}
			Must(conn.Exec(ctx, "ROLLBACK"))
		}
		return nil
	}))

	p := l.promises()
	chains, key := l.exportChains()
	all, chain := slices.Concat(chains...), chains[0]
	lines := slices.Collect(bytes.Lines(chain))
	finds(t, verifyChain(bytes.Replace(chain, []byte("sandbox.create"), []byte("sandbox.CREATE"), 1), key, ""), "modified")
	if signed := slices.IndexFunc(lines, func(line []byte) bool { return bytes.Contains(line, []byte(`"kind":"checkpoint"`)) }); len(verifyChain(slices.Concat(lines[:signed+1]...), key, l.orgs[0].checkpoint)) == 0 {
		t.Error("a chain that has lost its end verifies")
	}
	finds(t, p.broken(append(all, lines[0]...)), "recorded twice")
	p.requests["r"], p.ended, p.connections = "/path", append(p.ended, "s"), 1<<30
	finds(t, p.broken(all), "not recorded: request r", "not recorded: sandbox.terminated s", "have reached the outside")

	OK(t, l.store.put(storePrefix+"planted"))
	finds(t, l.leftInStore(), "planted")

	slot := filepath.Join(l.nodes[0].nodeDir(), "boxes", "planted")
	OK(t, os.Mkdir(slot, 0o700))
	defer os.RemoveAll(slot)
	OK(t, os.WriteFile(filepath.Join(slot, "claim.json"), []byte(`{"sandbox_id": "s"}`), 0o600))
	finds(t, l.strays(), `copy of sandbox "s"`)
	process := exec.Command("sleep", "1000")
	OK(t, process.Start())
	defer func() { _, _ = process.Process.Kill(), process.Wait() }()
	finds(t, l.leftOnNodes(), "boxes/planted", "(sleep)")

	id := l.database.query(`UPDATE sandboxes SET state = 'running', end_reason = '', ended_at = NULL, node = 'one', epoch = 0, paused_at = NULL
		WHERE id = (SELECT min(id) FROM sandboxes WHERE end_reason = 'requested') RETURNING id`)[0]
	finds(t, l.strays(), "nobody was told of sandbox "+id)
	finds(t, l.heldQuota(), "holds 1 of sandboxes")
}

func TestTheModelFindsDamage(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	files := tree{
		"early":   {size: 2, sure: true, sent: at(1), acknowledged: at(2)},
		"command": {size: 1, byCommand: true, sure: true, sent: at(4), acknowledged: at(5)},
		"late":    {size: 1, sure: true, sent: at(7), acknowledged: at(8)},
		"doubt":   {size: 1},
	}
	whole := map[string]string{"early": sum("early\nearly\n"), "command": sum("command\n"), "late": sum("late\n")}
	Equal(t, "problems", files.judge(whole), nil)
	finds(t, files.judge(map[string]string{"command": sum("command\ncommand\n"), "late": sum(""), "doubt": sum("d"), "other": sum("")}),
		"early is lost", "command ran twice", "late is damaged", "doubt is damaged", "other was never written")

	files.forgive(at(3), at(6))
	Equal(t, "after a restore", files.judge(nil), []string{"early is lost, which was acknowledged at 00:00:02.000", "late is lost, which was acknowledged at 00:00:08.000"})
	files.learn(whole, at(9), at(10))
	finds(t, files.judge(nil), "command is lost")
}

func TestTheWitnessFindsDuplicates(t *testing.T) {
	for name, c := range map[string]struct {
		beats []beat
		found int
	}{
		"a restore":                   {[]beat{{1, "a", "x", 1}, {2, "b", "y", 1}, {3, "a", "z", 1}}, 0},
		"there and back with memory":  {[]beat{{1, "a", "x", 1}, {2, "b", "x", 2}, {3, "a", "x", 3}}, 0},
		"a beat that is read late":    {[]beat{{1, "a", "x", 1}, {3, "b", "y", 1}, {2, "a", "x", 2}}, 0},
		"the old copy goes on":        {[]beat{{1, "a", "x", 1}, {2, "b", "y", 1}, {3, "a", "x", 9}}, 1},
		"beside a copy of its memory": {[]beat{{1, "a", "x", 5}, {2, "b", "x", 2}, {3, "a", "x", 9}}, 1},
	} {
		Equal(t, name, len((&witness{beats: map[string][]beat{"s": c.beats}}).duplicates()), c.found)
	}
	Equal(t, "commands", (&witness{runs: map[string]int{"once": 1, "twice": 2}}).duplicates(), []string{"command twice ran 2 times"})
}
