package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// screen is a browser's end of the console's terminal.
type screen struct {
	t    *testing.T
	ctx  context.Context
	conn *websocket.Conn
	// replayed and fresh are its output.
	replayed, fresh string
}

type terminalNotice struct{ Type, Message, Process, Approval string }

// dialTerminal returns the status of a refusal, and no screen.
func dialTerminal(t *testing.T, cookie, origin, sandboxID, query string) (*screen, int) {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	//nolint:bodyclose // The library does.
	conn, res, err := websocket.Dial(ctx, baseURL+"/sandboxes/"+sandboxID+"/terminal?cols=91&rows=17&"+query,
		&websocket.DialOptions{HTTPClient: plain, HTTPHeader: http.Header{"Cookie": {cookie}, "Origin": {origin}}})
	if err != nil {
		return nil, res.StatusCode
	}
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &screen{t: t, ctx: ctx, conn: conn}, res.StatusCode
}

func openTerminal(t *testing.T, p *person, sb *hutch.Sandbox) *screen {
	s, status := dialTerminal(t, p.cookie, baseURL, sb.ID, "")
	if s == nil {
		t.Fatalf("the terminal was refused with %d", status)
	}
	return s
}

func (s *screen) read() (n terminalNotice) {
	s.t.Helper()
	kind, data, err := s.conn.Read(s.ctx)
	if err != nil {
		s.t.Fatalf("%v, after %q", err, s.fresh[max(0, len(s.fresh)-500):])
	} else if kind == websocket.MessageText {
		OK(s.t, json.Unmarshal(data, &n))
		return n
	} else if data[8] == 1 {
		s.replayed += string(data[9:])
	} else {
		s.fresh += string(data[9:])
	}
	_ = wsjson.Write(s.ctx, s.conn, map[string]int{"drawn": len(data) - 9})
	return n
}

func (s *screen) notice(kind string) (n terminalNotice) {
	s.t.Helper()
	for n.Type == "" {
		n = s.read()
	}
	if n.Type != kind {
		s.t.Fatalf("got %+v, want %s", n, kind)
	}
	return n
}

func (s *screen) enter(line string) {
	OK(s.t, s.conn.Write(s.ctx, websocket.MessageBinary, []byte(line+"\r")))
}

func (s *screen) await(text string) {
	s.t.Helper()
	for !strings.Contains(s.fresh, text) {
		s.read()
	}
}

func TestATerminalIsOnePersonsAndEndsWithTheirAccess(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	sb, member := Create(t, tm.client, hutch.Options{}), tm.join(t, "member")
	for _, origin := range []string{"", "null", "http://other.example", baseURL + "0"} {
		_, status := dialTerminal(t, tm.cookie, origin, sb.ID, "")
		Equal(t, "from "+origin, status, 403)
	}
	first := openTerminal(t, tm.person, sb)
	shell := first.notice("attached").Process
	first.enter("x=$((6*7)); seq 100000; stty size")
	first.await("17 91")
	OK(t, wsjson.Write(ctx, first.conn, map[string]int{"cols": 50, "rows": 9}))
	first.enter("stty size")
	first.await("9 50")
	OK(t, first.conn.CloseNow())

	again := openTerminal(t, tm.person, sb)
	Equal(t, "its shell, again", again.notice("attached").Process, shell)
	again.enter("echo is$x")
	again.await("is42")
	Equal(t, "what was replayed, and what is new", []bool{strings.HasPrefix(again.replayed, first.fresh), strings.Contains(again.replayed, "is42")}, []bool{true, false})

	_, status := dialTerminal(t, member.cookie, baseURL, sb.ID, "process="+shell)
	Equal(t, "someone else who names it", status, 403)
	theirs := openTerminal(t, member, sb)
	Equal(t, "theirs is the same", theirs.notice("attached").Process == shell, false)
	OK(t, tm.admin.SetMember(ctx, member.email, "viewer", ""))
	Contains(t, theirs.notice("left").Message, "process.")
	_, status = dialTerminal(t, member.cookie, baseURL, sb.ID, "")
	Equal(t, "as a viewer", status, 403)
	OK(t, tm.admin.SetMember(ctx, member.email, "member", ""))
	theirs = openTerminal(t, member, sb)
	theirs.notice("attached")
	Must(tm.admin.RemoveMember(ctx, member.email, "", false))
	Contains(t, theirs.notice("left").Message, "membership")

	Must(sb.Pause(ctx, hutch.PauseOptions{}))
	Contains(t, again.notice("left").Message, "paused")
	Contains(t, openTerminal(t, tm.person, sb).notice("left").Message, "paused")
	Must(sb.Resume(ctx, hutch.ResumeOptions{}))
	last := openTerminal(t, tm.person, sb)
	last.notice("attached")
	visit(t, tm.cookie, "POST", "/signout", nil)
	Contains(t, last.notice("left").Message, "session")
	Equal(t, "closed", websocket.CloseStatus(func() error { _, _, err := last.conn.Read(last.ctx); return err }()), websocket.StatusNormalClosure)
}

func TestATerminalIsGovernedAndRecorded(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	sb := Create(t, tm.client, hutch.Options{})
	apply := func(rule string) {
		Must(tm.admin.ApplyPolicy(ctx, hutch.OrgLevel, "{version: 1, rules: [{name: rule, "+rule+"}]}"))
	}
	decide := func(s *screen, decision string) {
		Equal(t, "deciding", rpc(t, tm.token, "ApprovalService/DecideApproval", map[string]any{"id": s.notice("waiting").Approval, "decision": decision}).status, 200)
		s.notice("decided")
	}
	apply("action: terminal.open, tier: blocked")
	Contains(t, openTerminal(t, tm.person, sb).notice("ended").Message, "blocked by the rule")
	apply("action: terminal.open, tier: approval_required")
	s := openTerminal(t, tm.person, sb)
	decide(s, "approve")
	s.notice("attached")

	// These come into force while it is open.
	apply(`action: process.stdin, when: 'command.contains("touch")', tier: blocked`)
	s.enter("touch blocked")
	Contains(t, s.notice("refused").Message, "blocked by the rule")
	apply(`action: process.stdin, when: 'command.contains("touch")', tier: approval_required`)
	s.enter("touch rejected")
	decide(s, "reject")
	Contains(t, s.notice("refused").Message, "rejected")
	s.enter("touch approved")
	decide(s, "approve")
	s.enter("exit 7")
	Contains(t, s.notice("ended").Message, "exited with 7")
	Equal(t, "files", Sh(t, sb, "ls"), "approved")

	var inputs, texts, terminals int
	OK(t, tm.conn.QueryRow(ctx, `SELECT count(*) FILTER (WHERE action = 'process.stdin'), count(*) FILTER (WHERE action = 'process.stdin' AND details::text LIKE '%touch%'),
		count(*) FILTER (WHERE action = 'process.exec' AND details::text LIKE '%terminal.open%') FROM `+Records+` WHERE sandbox_id = $1 AND outcome = 'intent'`, sb.ID).Scan(&inputs, &texts, &terminals))
	Equal(t, "records of input, with its text, and of terminals", []int{inputs, texts, terminals}, []int{6, 0, 3})
}
