package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// dice writes random conditions and actions from few letters, so that they often meet.
type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) word() string {
	return d.pick("", "a", "b", "c") + d.pick("", "a", "b", "/") + d.pick("", "c", "é")
}

func (d dice) condition(depth int, texts, others []string) string {
	text, w := d.pick(texts...), d.word()
	if depth == 0 {
		return strings.NewReplacer("$t", text, "$w", w, "$v", d.word()).Replace(d.pick(append([]string{
			`$t == "$w"`, `"$w" == $t`, `$t != "$w"`, `$t.startsWith("$w")`, `$t.endsWith("$w")`, `$t.contains("$w")`, `"$w".contains($t)`, `$t in ["$w", "$v"]`,
			`$t.matches("^$w(a|$v)+")`, `$t.matches("(?i)A$w")`, `$t.matches("($w)?$v|b*c")`, `sandbox.metadata.a == "$w"`, `sandbox.metadata["b"] == "$w"`,
			`"$w" in sandbox.metadata`, `sandbox.metadata.exists(k, k == "$w")`, `int($t) == 1`,
		}, others...)...))
	}
	a, b := d.condition(d.IntN(depth), texts, others), d.condition(d.IntN(depth), texts, others)
	return d.pick("("+a+" && "+b+")", "("+a+" || "+b+")", "!("+a+")", a)
}

func (d dice) rule(n int) string {
	action, when := EgressHTTP, d.condition(3, []string{"path", "query", "project"}, []string{
		`port == 44`, `port in [443, 4]`, `tls`, `"$w" in secrets`, `secrets.exists(s, s.contains("$w") && $t == "$v")`, `secrets.all(s, s == "$w")`,
		`secrets.exists(path, path == "$w")`, `secrets.exists_one(s, s == "$w")`, `secrets.exists(s, secrets.exists(u, s == "$w" || u == "$v"))`,
	})
	if d.IntN(3) == 0 {
		action, when = GitPush, d.condition(2, []string{"project"}, []string{
			`repository.contains("$w")`,
			`refs.exists(r, r.name == "refs/$w")`, `refs.exists(r, r.new.startsWith("$w") || r.delete)`, `refs.all(r, r.name == "refs/$w")`,
		})
	}
	return fmt.Sprintf("name: r%d, action: %s, hosts: [%s], tier: %s, when: %s", n, action, d.pick("a.test", `"*.test"`, "b.a.test, a.test"), d.pick(Tiers...), scalar(when))
}

func (d dice) action() Action {
	var path any = d.word() + d.word()
	if d.IntN(20) == 0 {
		path = 7
	}
	return act(d.pick(EgressHTTP, GitPush), "host", d.pick("a.test", "b.a.test", "c.test"), "path", path, "query", d.word(), "repository", d.word(),
		"port", d.pick("4", "44", "443"), "secrets", []string{d.word(), d.word()}[:d.IntN(3)], "refs", []Ref{{Name: "refs/" + d.word(), New: d.word()}}[:d.IntN(2)])
}

func TestNeitherTheIndexNorOrderChangesADecision(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(7, 7))}
	var rules []string
	for n := range 400 {
		rules = append(rules, d.rule(n))
	}
	s := stackOf(t, document(rules...))
	d.Shuffle(len(rules), func(i, j int) { rules[i], rules[j] = rules[j], rules[i] })
	shuffled := stackOf(t, stackOf(t, document(rules...))[0].Policy.ForNode())
	names := func(rulings []Ruling) (all []string) {
		for _, r := range rulings {
			all = append(all, r.Rule)
		}
		return slices.Sorted(slices.Values(all))
	}
	spared := 0
	for range 400 {
		a, c := d.action(), &Circumstances{Project: d.word(), Metadata: map[string]string{d.pick("a", "b"): d.word()}}
		subject := &newSubjects(c, []Action{a})[0]
		candidates := slices.Collect(s[0].Policy.index.candidates(subject))
		var want []Ruling
		for n, r := range s[0].Policy.rules {
			if !slices.Contains(r.actions, a.Name) || !r.isFor(subject) {
				continue
			} else if holds, err := r.when.evaluate(subject); holds || err != nil {
				want = append(want, Ruling{Rule: "org: " + r.name})
			} else if !slices.Contains(candidates, n) {
				spared++
			}
		}
		if !slices.Equal(names(s.Explain(c, a)), names(want)) || !slices.Equal(names(shuffled.Explain(c, a)), names(want)) {
			t.Fatalf("%v in %v: %v, want %v", a, c, names(s.Explain(c, a)), names(want))
		}
	}
	if spared < 1000 {
		t.Errorf("the index spared only %d evaluations", spared)
	}
}

func BenchmarkDecide(b *testing.B) {
	command := act(Exec, "command", "cd /srv/app && tool-503 --force build ./... 2>&1 | tail -n 40", "user", "root", "cwd", "/srv/app")
	request := act(EgressHTTP, "host", "api-501.example.com", "method", "POST", "path", "/v1/items/501/comments", "port", 443)
	onCommands := func(conditions ...string) func(int) string {
		return func(n int) string {
			return "action: process.exec, when: " + scalar(fmt.Sprintf(conditions[n%len(conditions)], n))
		}
	}
	for _, c := range []struct {
		name   string
		rule   func(n int) string
		action Action
	}{
		{"spread", func(n int) string {
			return fmt.Sprintf([]string{
				`action: egress.connect, hosts: ["*.site-%d.example.com"]`, `action: egress.http, hosts: [api-%d.example.com], when: method != "GET"`,
				`action: files.write, when: path.startsWith("/srv/%d/")`, `action: process.exec, when: command.contains("tool-%d ")`,
				`action: sandbox.create, when: vcpu > %d`,
			}[n%5], n)
		}, request},
		{"one-action", onCommands(`command.startsWith("run-%d ")`, `command.matches(r"\btool-%d\s+--force")`, `user == "root" && command.contains("tool-%d ")`), command},
		{"one-host", func(n int) string {
			return fmt.Sprintf(`action: egress.http, hosts: [api-501.example.com], when: method == "POST" && path.startsWith("/v1/items/%d/")`, n)
		}, request},
		{"one-action-no-literals", onCommands(`size(command) == %d`), command},
	} {
		b.Run(c.name, func(b *testing.B) {
			var rules []string
			for n := range 1000 {
				rules = append(rules, fmt.Sprintf("name: r%d, tier: blocked, %s", n, c.rule(n)))
			}
			s := stackOf(b, document(rules...))
			for b.Loop() {
				if s.Decide(agent, c.action).Tier != Blocked {
					b.Fatal("no rule matched")
				}
			}
		})
	}
}
