package policy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"hutch.dev/hutch/internal/fault"
)

var agent = &Circumstances{ActorType: "agent", ActorKind: "key", Project: "default", Metadata: map[string]string{"team": "red"}}

func stackOf(t testing.TB, sources ...string) (s Stack) {
	t.Helper()
	for i, source := range sources {
		p, err := Parse(source)
		if err != nil {
			t.Fatalf("%v\n%.2000s", err, source)
		}
		s = append(s, Layer{Level: []string{Org, Project, Key}[i], Version: 1, Policy: p})
	}
	return s
}

func document(rules ...string) string {
	return "version: 1\nrules:\n  - {" + strings.Join(rules, "}\n  - {") + "}\n"
}

func act(name string, pairs ...any) Action {
	a := Action{Name: name, Attributes: map[string]any{}}
	for pair := range slices.Chunk(pairs, 2) {
		a.Attributes[pair[0].(string)] = pair[1]
	}
	return a
}

func wantDecision(t *testing.T, s Stack, tier Tier, rule string, actions ...Action) Decision {
	t.Helper()
	d := s.Decide(agent, actions...)
	if d.Tier != tier || d.Rule != rule {
		t.Errorf("%.200v is %s by %q (%s), want %s by %q", actions, d.Tier, d.Rule, d.Reason, tier, rule)
	}
	return d
}

func TestTheStrictestRuleWins(t *testing.T) {
	s := stackOf(t, document(
		`name: all, action: "*", tier: autonomous`,
		`name: etc, action: [files.write, files.remove], when: 'path.startsWith("/etc/")', tier: approval_required, approval: {expires: 1h}`,
		`name: keys, action: files.*, when: 'path.endsWith(".pem")', tier: blocked, reason: No keys.`,
	), "default: notify\napproval: {not_owner: yes}\n"+document(
		`name: loosen, action: files.read, tier: autonomous`,
		`name: hosts, action: files.write, when: path == "/etc/hosts", tier: approval_required`,
	))
	wantDecision(t, s, Autonomous, "org: all", act("files.read", "path", "/a"))
	wantDecision(t, s, Notify, "project: default", act("files.read", "path", "/a"), act("files.stat", "path", "/a"))
	wantDecision(t, s, Autonomous, "", act("policy.apply"))
	if d := wantDecision(t, s, Blocked, "org: keys", act("files.read", "path", "/a.pem")); d.Reason != "No keys." || d.Action != "files.read" {
		t.Errorf("%+v", d)
	}
	hosts := act("files.write", "path", "/etc/hosts")
	if d := wantDecision(t, s, ApprovalRequired, "org: etc", hosts); d.Expires != time.Hour || !d.NotOwner || !slices.Equal(d.Asking, []string{"org: etc", "project: hosts"}) {
		t.Errorf("%+v", d)
	}
	if rulings := s.Explain(agent, hosts); len(rulings) != 3 || rulings[2].Rule != "project: hosts" {
		t.Errorf("%+v", rulings)
	}
}

func TestARateCountsOnceAndEscalates(t *testing.T) {
	s := stackOf(t, document(`name: few, action: files.*, rate: {max: 2, window: 1m, per: sandbox, then: approval_required}`))
	d := wantDecision(t, append(s, s...), Autonomous, "org: few", act("files.write"), act("files.mkdir"))
	if len(d.Rates) != 1 || d.Rates[0].Counter != "org: few" || d.Rates[0].Max != 2 || d.Rates[0].Window != time.Minute || d.Rates[0].Per != "sandbox" {
		t.Fatalf("%+v", d.Rates)
	}
	if over := d.Escalate(d.Rates[0].Over); over.Tier != ApprovalRequired || over.Expires != 24*time.Hour || len(over.Asking) != 1 || !strings.Contains(over.Reason, "More than 2 in 1m ") {
		t.Errorf("%+v", over)
	}
}

func TestAConditionWithoutAnAnswerNeverLoosens(t *testing.T) {
	when := `when: 'sandbox.metadata.absent == "x"'`
	d := wantDecision(t, stackOf(t, document(`name: a, action: files.read, tier: blocked, `+when)), Blocked, "org: a", act("files.read"))
	if !strings.Contains(d.Reason, "could not be evaluated") {
		t.Error(d.Reason)
	}
	wantDecision(t, stackOf(t, "default: blocked\n"+document(`name: a, action: files.read, tier: autonomous, `+when)), Blocked, "org: default", act("files.read"))

	s := stackOf(t, document(`name: pairs, action: process.exec, when: 'env.exists(a, env.exists(b, a == b + "x"))', tier: blocked`))
	wantDecision(t, s, Autonomous, "", act(Exec, "env", []string{"A", "B"}))
	wantDecision(t, s, Blocked, "org: pairs", act(Exec, "env", 7))
	if d := wantDecision(t, s, Blocked, "org: pairs", act(Exec, "env", make([]string, 50_000))); !strings.Contains(d.Reason, "cost too much") {
		t.Error(d.Reason)
	}
}

func TestAttributesComeInAnyForm(t *testing.T) {
	s := stackOf(t, document(
		`name: big, action: sandbox.create, when: vcpu > 2 && inherit_secrets && "A" in env, tier: blocked`,
		`name: main, action: git.push, hosts: GitHub.com., when: 'refs.exists(r, r.name == "refs/heads/main" && r.delete)', tier: blocked`,
		`name: long, action: process.stdin, when: bytes > 10 && sandbox.metadata.team == "red" && actor.kind == "key", tier: blocked`,
	))
	four, yes := int32(4), true
	for _, vcpu := range []any{4, uint8(4), 4.0, &four, json.Number("4")} {
		for _, env := range []any{[]string{"A"}, []any{"A"}} {
			if d := wantDecision(t, s, Blocked, "org: big", act("sandbox.create", "vcpu", vcpu, "inherit_secrets", &yes, "env", env)); strings.Contains(d.Reason, "could not") {
				t.Error(d.Reason)
			}
		}
	}
	wantDecision(t, s, Autonomous, "", act("sandbox.create", "vcpu", (*int32)(nil), "inherit_secrets", true, "env", []string{"A"}))
	for _, remove := range []bool{true, false} {
		ref := map[string]any{"name": "refs/heads/main", "delete": remove}
		for _, refs := range []any{[]Ref{{Name: "refs/heads/main", Delete: remove}}, []map[string]any{ref}, []any{ref}} {
			if d := s.Decide(agent, act(GitPush, "host", "github.com", "refs", refs)); (d.Tier == Blocked) != remove {
				t.Errorf("%v: %+v", refs, d)
			}
		}
	}
	wantDecision(t, s, Blocked, "org: long", act("process.stdin", "bytes", 11))
	wantDecision(t, s, Autonomous, "", act("process.stdin", "bytes", 10))
}

func TestHostsAndWhatIsOpened(t *testing.T) {
	s := stackOf(t, document(
		`name: a, action: egress.http, hosts: ["*.example.com"], tier: notify`,
		`name: b, action: git.*, hosts: [git.test], tier: notify`,
		`name: c, action: egress.*, hosts: [pypi, 192.0.2.0/24], tier: blocked`,
	))
	for host, want := range map[string]bool{"a.b.example.com": true, "example.com": false, "aexample.com": false, "git.test": true, "a.git.test": false, "pypi.org": false, "": false} {
		if s.Opens(host) != want {
			t.Errorf("Opens(%q) is %t", host, !want)
		}
	}
	if got := s.OpenedDomains(); !slices.Equal(got, []string{"example.com", "git.test"}) || !s.ExcusesPushTo("git.test", Decision{}) || s.ExcusesPushTo("a.example.com", Decision{}) {
		t.Error(got)
	}
	wantDecision(t, s, Blocked, "org: c", act(EgressConnect, "host", "192.0.2.9"))
	wantDecision(t, s, Blocked, "org: c", act(EgressConnect, "host", "PyPI.org"))
	wantDecision(t, s, Autonomous, "", act(EgressConnect, "host", "notpypi.org"))
}

func TestNoOtherWayRunsACommandRoundARule(t *testing.T) {
	for _, rule := range []string{
		`name: r, action: process.exec, when: command.contains("x"), tier: blocked`,
		`name: r, action: process.exec, rate: {max: 1, window: 1m, then: blocked}`,
		`name: r, action: process.*, tier: blocked`,
	} {
		s := stackOf(t, document(rule))
		for name, spec := range Catalogue {
			if spec.RunsCommands {
				wantDecision(t, s, Blocked, "org: r", act(name))
			}
		}
		if !strings.Contains(strings.Join(s[0].Policy.Warnings(), "\n"), "name terminal.open in a rule") {
			t.Error(s[0].Policy.Warnings())
		}
		lifted := `name: lifted, action: terminal.open, tier: notify`
		wantDecision(t, stackOf(t, document(rule, lifted)), Notify, "org: lifted", act("terminal.open"))
		wantDecision(t, stackOf(t, document(rule), document(lifted)), Blocked, "org: r", act("terminal.open"))
	}
}

func TestRefusalsNameTheLine(t *testing.T) {
	second := func(rule string) string { return document(`name: ok, action: files.read, tier: notify`, rule) }
	when := func(condition string) string {
		return "version: 1\nrules:\n  - name: a\n    when: " + condition + "\n    action: process.exec\n    tier: blocked\n"
	}
	bomb := "version: 1\nrules:\n  - {name: a, action: egress.connect, tier: notify, hosts: &h [" + strings.Repeat("a.example.com,", 5000) + "]}\n"
	for i := range 100 {
		bomb += fmt.Sprintf("  - {name: a%d, action: egress.connect, tier: notify, hosts: *h}\n", i)
	}
	for source, want := range map[string]string{
		"":                               "line 1: the policy is empty",
		"rules: []":                      "line 1: the policy has no version",
		"version: 2":                     "line 1: this Hutch reads version 1",
		"version: 1\nrule: []":           "line 2: a policy has no key \"rule\" (did you mean rules?)",
		"version: 1\nVersion: 1":         "line 2: version is given twice",
		"version: 1\n---\nversion: 1":    "line 2: a second document",
		"version: 1\n\tdefault: blocked": "line 2 is indented with a tab",
		"version: 1\ndefault:":           "line 2: default is one of",
		"version: 1\n# caf\xe9":          "line 2: it is not UTF-8",
		"version: 1\nrules: *absent":     "line 2: unknown anchor",
		"version: 1\nrules: &a [*a]":     "line 2: a rule is a mapping",
		bomb:                             "with its aliases written out",
		strings.Repeat("#", 300_000):     "the limit is",

		second(`name: OK, action: files.read, tier: notify`):                                   "line 4: the rule on line 3",
		second(`name: a, action: files.wirte, tier: notify`):                                   "line 4: there is no action \"files.wirte\" (did you mean files.write?)",
		second(`name: a, action: file.*, tier: notify`):                                        "did you mean files.*?",
		second(`name: a, action: audit.*, tier: blocked`):                                      "line 4: no policy governs",
		second(`name: a, action: key.revoke, tier: blocked`):                                   "line 4: no policy governs",
		second(`name: a, action: files.read`):                                                  "line 4: the rule has no tier",
		second(`name: a, action: git.*, tier: blocked`):                                        "line 4: a rule on egress.http or git.push needs hosts",
		second(`name: a, action: egress.http, hosts: ["*"], tier: blocked`):                    "line 4: the host \"*\" is malformed",
		second(`name: a, action: egress.http, hosts: [192.0.2.1], tier: blocked`):              "line 4: requests are read only for a name",
		second(`name: a, action: egress.connect, hosts: ["a.test:80"], tier: blocked`):         "line 4: the host",
		second(`name: a, action: egress.connect, hosts: [], tier: blocked`):                    "line 4: hosts is empty",
		second(`name: a, action: files.read, hosts: [a.test], tier: blocked`):                  "line 4: files.read has no host",
		second(`name: a, action: "*", when: path == "/", tier: blocked`):                       "sees only what all of them have",
		second(`name: a, action: "*", tier: notify, rate: {max: 1, window: 1m, then: notify}`): "line 4: then must be stricter",
		second(`name: a, action: "*", rate: {max: 1, window: 60, then: notify}`):               "line 4: window is a time",
		second(`name: a, action: "*", tier: approval_required, approval: {expires: 8d}`):       "the limit is 7d",

		when(`comand == "x"`): "line 4: the condition of a is invalid: undeclared reference to 'comand'; the action has command",
		second(`name: a, action: secret.use, when: 'method in ["GET", "post"]', tier: blocked`): `method is never "post"; write "POST"`,
		when(`command`):                                              "must be true or false",
		when(`command == 1`):                                         "no matching overload",
		when(`command.matches("(")`):                                 "missing closing )",
		when(`command.matches(user)`):                                "written out",
		when(`! command.contains("x")`):                              "line 4: put quotes",
		when(`&c ! command.contains("x")`):                           "line 4: put quotes",
		when(`!has(sandbox.metadata.x)`):                             "line 4: put quotes",
		when(`command.matches("a{999}b{999}c{9}")`):                  "more than 2000 steps",
		when(`env.all(a, env.all(b, (a + b).matches("[a-z]{50}")))`): "it could cost",
		when(`env.all(a, env.all(b, env.all(c, a == b)))`):           "nesting limit",
	} {
		_, err := Parse(source)
		if !fault.Is(err, fault.PolicyInvalid) && !fault.Is(err, fault.LimitExceeded) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: %v, want %q", source, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "version: 1\nrules:\n  - name: a\n    action: egress.http\n    hosts: [a.test]\n    when: method == \"POST\"\n    tier: approval_required\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, source := range []string{
		"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "  \r\n"), string(wide), "---\n" + clean + "---\n",
		strings.NewReplacer("tier", "Tier", "approval_required", "Approval-Required", "egress.http", `" EGRESS.HTTP "`, "a.test", "A.Test").Replace(clean),
	} {
		s := stackOf(t, source)
		wantDecision(t, s, ApprovalRequired, "org: a", act(EgressHTTP, "host", "a.test", "method", "POST"))
		wantDecision(t, stackOf(t, s[0].Policy.ForNode()), Autonomous, "", act(EgressHTTP, "host", "a.test", "method", "GET"))
	}
}

func TestANodeGetsOnlyWhatConcernsIt(t *testing.T) {
	files := `name: files, action: files.*, tier: blocked, reason: ` + strings.Repeat("long ", 50)
	if part := stackOf(t, document(files, `name: b, action: egress.*, tier: autonomous`))[0].Policy.ForNode(); part != "" {
		t.Error(part)
	}
	whole := stackOf(t, "default: approval_required\napproval: {expires: 90m}\n"+document(files,
		`name: "it's é", action: [secret.use, secret.put], when: "name == 'A'\n", reason: "a: b # c", rate: {max: 3, window: 1h, then: approval_required}`))
	part := stackOf(t, whole[0].Policy.ForNode())
	for _, a := range []Action{act(SecretUse, "name", "A"), act(SecretUse, "name", "B")} {
		if got, want := fmt.Sprint(part.Decide(agent, a)), fmt.Sprint(whole.Decide(agent, a)); got != want || part[0].Policy.Rules() != 1 {
			t.Errorf("%s, want %s", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, source := range Starters() {
		f.Add(source, "rm -rf /")
	}
	f.Add(document(`name: a, action: egress.*, when: port == 1 || host.matches("a|b"), rate: {max: 1, window: 1d, then: blocked}`), "a")
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := Parse(source)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") && !fault.Is(err, fault.LimitExceeded) {
				t.Fatal(err)
			}
			return
		}
		whole := Stack{{Level: Org, Policy: p}}
		whole.Decide(nil, act(Exec, "command", text))
		var part Stack
		if p.ForNode() != "" {
			part = stackOf(t, p.ForNode())
		}
		if a := act(EgressConnect, "host", text); whole.Decide(nil, a).Tier != part.Decide(nil, a).Tier {
			t.Fatal("a node decides otherwise")
		}
	})
}

func TestOnlyTheLevelThatAsksCanExcuseWhatLeadsUpToAPush(t *testing.T) {
	const asks, pushes = "{name: asks, action: egress.http, hosts: [a.test], tier: approval_required}", "{name: pushes, action: git.push, hosts: [a.test], tier: notify}"
	for org, want := range map[string]bool{asks: false, asks + ", " + pushes: true} {
		s := stackOf(t, "{version: 1, rules: ["+org+"]}", "{version: 1, rules: ["+pushes+"]}")
		if got := s.ExcusesPushTo("a.test", s.Decide(agent, act(EgressHTTP, "host", "a.test"))); got != want {
			t.Errorf("%s: %v", org, got)
		}
	}
}

func TestAComparisonThatCanNeverHoldIsRefused(t *testing.T) {
	for when, want := range map[string]string{
		`refs.exists(r, r.name == "main")`:            `write "refs/heads/main"`,
		`refs.all(r, r.name.startsWith("agent/"))`:    `write "refs/heads/agent/"`,
		`repository in ["acme/web", "/acme/app.git"]`: `write "acme/app"`,
		`actor.type == "Agent"`:                       `write "agent"`,
		`sandbox.template == "base:latest"`:           `write "base"`,
		`refs.exists(r, r.name.endsWith("/main")) && repository.startsWith("acme/") && sandbox.metadata.name == "A"`: "<nil>",
	} {
		_, err := Parse("{version: 1, rules: [{name: a, action: git.push, hosts: [a.test], tier: blocked, when: '" + when + "'}]}")
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", when, err)
		}
	}
}
