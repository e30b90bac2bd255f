package e2e

import (
	"cmp"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestMetricsFollowWhatASandboxUses(t *testing.T) {
	Parallel(t)
	sb, ctx := Create(t, client, hutch.Options{}), t.Context()
	read := func() (last *hutch.Sample, cpuSeconds float64) {
		for _, last = range Must(sb.Metrics(ctx)).Samples {
			cpuSeconds += last.Cpu * last.Seconds
		}
		return last, cpuSeconds
	}
	Sh(t, sb, "true")
	var before *hutch.Sample
	var spent float64
	Eventually(t, "there is a sample", func() bool { before, spent = read(); return before != nil })
	Must(sb.Start(ctx, hutch.Argv("python3", "-c", `
import os, time
held = b"x" * (96 << 20)
with open("big", "wb") as f: f.write(os.urandom(1 << 20) * 24); os.fsync(f)
while time.process_time() < 0.5: pass
time.sleep(1000)`)))
	Eventually(t, "CPU, memory and disk have grown", func() bool {
		now, total := read()
		return now.MemoryBytes > before.MemoryBytes+64*limits.MiB && now.DiskBytes > before.DiskBytes+20*limits.MiB && total > spent+0.4
	})

	Contains(t, cli("", "sandbox", "metrics", sb.ID).stdout, "MEMORY", " MiB ")
	Contains(t, cli("", "sandbox", "timeline", sb.ID, "--kind", "command").stdout, "exit 0", "python3 -c")
	Equal(t, "found by its id", cli("", "sandbox", "ls", "-q", "--id", sb.ID[:12]).stdout, sb.ID+"\n")

	Must(sb.Pause(ctx, hutch.PauseOptions{Memory: new(false)}))
	Must(sb.Metrics(ctx))
	Equal(t, "after a look at its metrics", Must(sb.Info(ctx)).State, "paused")
	OK(t, sb.Terminate(ctx))
	Contains(t, Must(sb.Metrics(ctx)).Note, "has ended")
}

func TestATimelineMergesWhatEachMaySee(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	sb := Create(t, tm.client, hutch.Options{})
	Must(tm.admin.SetNetworkPolicy(ctx, hutch.ProjectCeiling, "", &hutch.Rules{Deny: []string{"beyond.example"}}))
	Exec(t, sb, hutch.Shell("getent ahostsv4 one.example; getent ahostsv4 beyond.example; exit 3"))
	Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, "{version: 1, rules: [{name: ask, action: process.exec, tier: approval_required}]}"))
	Refused(t, Err(sb.Exec(hutch.WithoutWaiting(ctx), hutch.Shell("held"))), "approval_pending")
	read := func(c *hutch.Client, filter hutch.TimelineFilter) (all []string) {
		for e, err := range c.Sandbox(sb.ID).Timeline(ctx, filter) {
			if c := e.GetCommand(); err != nil {
				return []string{err.Error()}
			} else if c != nil {
				all = append(all, fmt.Sprintf("%.6s %s %d", c.Command, c.Outcome, c.GetExitCode()))
			} else if c := e.GetConnection(); c != nil {
				all = append(all, c.Host+" "+c.Verdict+" "+c.WouldAllow)
			} else {
				all = append(all, e.GetApproval().State)
			}
		}
		return all
	}
	connections := []string{"beyond.example denied ", "one.example denied one.example"}
	whole := slices.Concat([]string{"pending", "held approval_pending 0"}, connections, []string{"getent ok 3"})
	Equal(t, "with audit.read left out", slices.Compact(read(clientWith(t, mint(t, tm.token, hutch.Token, "sandbox.read", "process.read", "approvals.read")), hutch.TimelineFilter{})), whole)
	Equal(t, "a key's", slices.Compact(read(tm.client, hutch.TimelineFilter{})), whole[1:])
	viewer := clientWith(t, mint(t, tm.token, hutch.Token, "sandbox.read"))
	Equal(t, "a viewer's", slices.Compact(read(viewer, hutch.TimelineFilter{})), connections)
	Contains(t, read(viewer, hutch.TimelineFilter{Kinds: []string{"command"}})[0], "process.read")
	Contains(t, read(viewer, hutch.TimelineFilter{Kinds: []string{"commands"}})[0], "no kind")
	Equal(t, "a bad token", rpc(t, tm.key, "SandboxService/ListTimeline", map[string]any{"sandboxId": sb.ID, "pageToken": "1-1-1-\x00"}).code(), "invalid_argument")

	// Entries of one instant are neither lost nor repeated where a page ends.
	for _, change := range []string{"approvals SET created_at", "connections SET started_at"} {
		Must(tm.conn.Exec(ctx, `UPDATE `+change+` = (SELECT max(at) FROM audit_chain WHERE sandbox_id = $1 AND action = 'process.exec' AND kind = 'intent') WHERE sandbox_id = $1`, sb.ID))
	}
	for size := range int32(3) {
		Equal(t, "in pages", read(tm.admin, hutch.TimelineFilter{PageSize: size + 1}), read(tm.admin, hutch.TimelineFilter{}))
	}

	Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, "{version: 1, rules: [{name: blind, action: process.list, tier: blocked}]}"))
	Contains(t, read(tm.client, hutch.TimelineFilter{})[0], "blocked")
	Equal(t, "without commands", slices.Compact(slices.Sorted(slices.Values(read(tm.client, hutch.TimelineFilter{Kinds: []string{"connection"}})))), connections)
}

var refreshURL = regexp.MustCompile(`hx-get="(/sandboxes[^"]*)"`)

func TestAnOpenPageLeavesNoRecordsAndLetsASandboxSleep(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	watched, used := Create(t, tm.client, hutch.Options{Idle: 3 * time.Second}), Create(t, tm.client, hutch.Options{Idle: 3 * time.Second})
	at := "/sandboxes/" + watched.ID
	var refreshes []string
	for _, path := range []string{"/sandboxes", at, at + "/processes", at + "/timeline", at + "/network"} {
		refreshes = append(refreshes, html.UnescapeString(refreshURL.FindStringSubmatch(visit(t, tm.cookie, "GET", path, nil).body)[1]))
	}
	recorded := func(res response) (found bool) {
		OK(t, tm.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+Records+` WHERE org_id = $1 AND request_id = $2)`, tm.org, res.header.Get("Hutch-Request-Id")).Scan(&found))
		return found
	}
	refresh := func() {
		for _, path := range refreshes {
			if res := send(t, "", "GET", path, "", map[string]string{"Cookie": tm.cookie, "Hx-Request": "true"}); res.status != 200 || recorded(res) {
				t.Fatalf("%s gave %d, or is on record", path, res.status)
			}
		}
	}
	Eventually(t, "it is paused for being idle", func() bool {
		refresh()
		Equal(t, "a visit is on record", recorded(visit(t, tm.cookie, "GET", "/sandboxes/"+used.ID+"/processes", nil)), true)
		return Must(watched.Info(ctx)).State == "paused"
	})
	Equal(t, "the one that was visited", Must(used.Info(ctx)).State, "running")
	refresh()
	for _, tab := range []string{"/terminal", "/files", "/processes", "/file?path=.bashrc"} {
		Contains(t, visit(t, tm.cookie, "GET", at+tab, nil).body, "is paused")
	}
	Equal(t, "the one that was only watched", Must(watched.Info(ctx)).State, "paused")
}

func TestTheConsolesFormsAndDownloads(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	p, ctx := signUp(t), t.Context()
	Equal(t, "home, without a sandbox", visit(t, p.cookie, "GET", "/", nil).header.Get("Location"), "/start")
	form := url.Values{"key": {"once"}, "template": {" Base "}, "memory_mib": {"128"}, "timeout_seconds": {"300"}, "allow": {"pypi\r\n"}}
	at := visit(t, p.cookie, "POST", "/sandboxes/new", form).header.Get("Location")
	sb := p.client.Sandbox(strings.TrimPrefix(at, "/sandboxes/"))
	defer func() { OK(t, sb.Terminate(ctx)) }()
	Equal(t, "sent again", visit(t, p.cookie, "POST", "/sandboxes/new", form).header.Get("Location"), at)
	info := Must(sb.Info(ctx))
	Equal(t, "made", []any{listIDs(t, p.client, hutch.Filter{}), info.MemoryMib, info.Network.Allow}, []any{[]string{sb.ID}, int32(128), []string{"pypi"}})
	Equal(t, "home, with one", visit(t, p.cookie, "GET", "/", nil).header.Get("Location"), "/sandboxes")

	child := Must(sb.Fork(ctx, 1, hutch.ForkOptions{Metadata: map[string]string{"a": "b"}}))[0]
	OK(t, child.Terminate(ctx))
	Equal(t, "by parent", listIDs(t, p.client, hutch.Filter{ParentID: sb.ID}), []string{child.ID})
	for query, want := range map[string]string{
		"state=live": sb.ID, "show=live": sb.ID, "state=terminated": child.ID, "id=+" + strings.ToUpper(sb.ID[:9]): sb.ID, "id=" + sb.ID: sb.ID, "id=%25": "",
		"metadata=+a+=+b": child.ID, "metadata=a=b&state=running": "", "template=other": "", "template=base&state=running": sb.ID,
	} {
		res := visit(t, p.cookie, "GET", "/sandboxes?"+query, nil)
		for _, id := range []string{sb.ID, child.ID} {
			Equal(t, query+" lists "+id, []any{res.status, strings.Contains(res.body, `href="/sandboxes/`+id)}, []any{200, id == want})
		}
	}

	const page = "<script>alert(1)</script>"
	name := "dir/a\r\n\"\u202e.html"
	file := at + "/file?path=" + url.QueryEscape(name)
	Equal(t, "an upload", send(t, "", "PUT", file, page, map[string]string{"Cookie": p.cookie}).status, 204)
	Equal(t, "one from another site", send(t, "", "PUT", file, "", map[string]string{"Cookie": p.cookie, "Origin": "https://other.example"}).status, 403)
	for path, filename := range map[string]string{file: `"a__\"_.html"`, at + "/file?path=dir&tree=1": "dir.tar"} {
		res := visit(t, p.cookie, "GET", path, nil)
		Contains(t, res.body, page)
		Equal(t, "headers", []string{res.header.Get("Content-Type"), res.header.Get("Content-Disposition"), res.header.Get("X-Content-Type-Options"), res.header.Get("Content-Security-Policy")[:8]},
			[]string{"application/octet-stream", "attachment; filename=" + filename, "nosniff", "sandbox;"})
	}
	for _, name := range []string{"", ".", "..", "../dir", name[4:]} {
		res := visit(t, p.cookie, "POST", at+"/remove?path=dir&name="+url.QueryEscape(name), url.Values{"recursive": {"1"}})
		Equal(t, "deleting "+name, res.status, cmp.Or(map[bool]int{true: 303}[strings.HasSuffix(name, "html")], 400))
	}
	Equal(t, "left", Sh(t, sb, "find dir"), "dir")
}

func TestAViewerIsOfferedNothingThatWouldRefuseThem(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm := newTeam(t)
	sb, viewer := Create(t, tm.client, hutch.Options{}), tm.join(t, "viewer")
	Exec(t, sb, hutch.Shell("getent ahostsv4 one.example # "+privateText))
	at := "/sandboxes/" + sb.ID
	seen := func(p *person) (all string) {
		for _, path := range []string{"/start", "/sandboxes", at, at + "/timeline", at + "/network"} {
			res := visit(t, p.cookie, "GET", path, nil)
			Equal(t, path, res.status, 200)
			all += res.body
		}
		return all
	}
	owners, viewers := seen(tm.person), seen(viewer)
	Contains(t, viewers, "one.example", "Memory over")
	for _, offer := range []string{
		privateText, `action="/start"`, "/sandboxes/new", ">Save<", at + "/terminal", at + "/files", at + "/processes", at + "/pause", at + "/terminate", at + "/fork", at + "/allow",
	} {
		Equal(t, offer+" for an owner and for a viewer", []bool{strings.Contains(owners, offer), strings.Contains(viewers, offer)}, []bool{true, false})
	}
}
