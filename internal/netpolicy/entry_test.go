package netpolicy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

func layer(t testing.TB, owner string, rules Rules) *Layer {
	t.Helper()
	l, err := Compile(owner, rules)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

var spellings = map[string]string{
	"\uFEFF Example.COM. \r\n": "example.com", "*.BÜCHER.example:443,80,81": "*.xn--bcher-kva.example:80-81,443", "ｅｘａｍｐｌｅ。com": "example.com",
	"_acme.r3--sn.example": "_acme.r3--sn.example", "faß.de": "xn--fa-hia.de", " PyPI": "pypi", "192.0.2.7/32": "192.0.2.7", "192.0.2.0/24:53/UDP": "192.0.2.0/24:53/udp",
	"2001:DB8::/32": "2001:db8::/32", "[2001:db8::1]:443": "[2001:db8::1]:443", "[::ffff:192.0.2.0/120]": "192.0.2.0/24", "*.internal": "*.internal", "a.com:443/tcp": "a.com:443",
}

func TestEachEntryHasOneSpelling(t *testing.T) {
	for text, want := range spellings {
		if got := layer(t, Sandbox, Rules{Allow: []string{text, want}}).Rules.Allow; !slices.Equal(got, []string{want}) {
			t.Errorf("%q is spelt %q, want %q", text, got, want)
		}
	}
}

var malformed = map[string]string{
	"https://pypi.org:8443/simple": `as "pypi.org:8443"`, "pypi.org/simple": `as "pypi.org"`, "pypi.org:443/simple": `as "pypi.org:443"`,
	"*": "mode open", "a*.example.com": "*.example.com", ".example.com": "*.example.com", "*.*.example.com": "*.example.com", "pipy": "npm, pypi", "pypi:443": "stands alone",
	"": "1 to 63", "a..b": "1 to 63", "a b.com": `' '`, "user@example.com": `'@'`, strings.Repeat("a.", 127) + "a": "253", "a\x00.com": `'\x00'`,
	"127.1": "four numbers", "0x7f.0x1": "four numbers", "192.0.2.256": "four numbers", "192.0.2.07": "four numbers", "192.0.2.1/24": "192.0.2.0/24", "192.0.2.0/33": "a range",
	"a.com:0": "65535", "a.com:65536": "65535", "a.com:": "65535", "a.com:9-8": "65535", "a.com:https": "65535", "[::1": "]:443", "fe80::1%eth0": "a range",
}

func TestAMalformedEntryIsNamedAndExplained(t *testing.T) {
	for text, want := range malformed {
		for _, rules := range []Rules{{Allow: []string{"pypi", text}}, {Deny: []string{text}}} {
			_, err := Compile(Sandbox, rules)
			if !fault.Is(err, fault.InvalidArgument) || !strings.Contains(err.Error(), fmt.Sprintf("%q", text)) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
	for _, rules := range []Rules{{Allow: make([]string, limits.NetworkRules+1)}, {HTTP: []string{"a.com/" + strings.Repeat("x", limits.NetworkRule)}}} {
		if _, err := Compile(Sandbox, rules); !fault.Is(err, fault.LimitExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzEntry(f *testing.F) {
	for _, texts := range []map[string]string{spellings, malformed} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := ParseEntry(text)
		if err != nil {
			return
		}
		if again, err := ParseEntry(e.String()); err != nil || again.String() != e.String() || !e.Covered([]Entry{again}) {
			t.Errorf("%q is spelt %q, which is read as %q, %v", text, e, again, err)
		}
	})
}

// A small universe, so that random entries and targets often meet.
type universe struct{ *rand.Rand }

func (u universe) pick(choices ...string) string { return choices[u.IntN(len(choices))] }

func (u universe) name() string {
	return u.pick("", "a.", "b.a.", "ba.") + u.pick("x.com", "ax.com", "x.com.y", "x.org")
}

func (u universe) entry() string {
	host := u.pick(u.name(), "*."+u.name(), "*.com", "192.0.2.0/30", "192.0.2.2/31", "192.0.2.1")
	return host + u.pick("", "", ":1", ":2", ":1-2", ":1,3") + u.pick("", "", "/udp")
}

func (u universe) rules() (r Rules) {
	r.Mode = u.pick(Allowlist, Allowlist, Allowlist, Open, Open, None)
	for range u.IntN(6) {
		r.Allow = append(r.Allow, u.entry())
	}
	for range u.IntN(3) {
		r.Deny = append(r.Deny, u.entry())
	}
	return r
}

func (u universe) target() Target {
	t := Target{Name: u.name(), Port: uint16(1 + u.IntN(4)), UDP: u.IntN(3) == 0}
	if u.IntN(3) == 0 {
		t.Name, t.Addr = "", netip.AddrFrom4([4]byte{192, 0, 2, byte(u.IntN(5))})
	}
	return t
}

// names is a second matcher, by the manual's words and a table.
func names(entry string, t Target, asDenial bool) bool {
	entry, udp := strings.CutSuffix(entry, "/udp")
	host, ports, _ := strings.Cut(entry, ":")
	hosts := map[string]string{"192.0.2.0/30": "0123", "192.0.2.2/31": "23", "192.0.2.1": "1"}[host]
	matches := host == t.Name || t.Name == "" && strings.Contains(hosts, t.Addr.String()[8:])
	for labels := strings.Split(t.Name, "."); len(labels) > 1; labels = labels[1:] {
		matches = matches || host == "*."+strings.Join(labels[1:], ".")
	}
	return matches && (ports == "" || strings.Contains(ports, fmt.Sprint(t.Port))) && (udp == t.UDP || asDenial && t.UDP)
}

func TestTheMatcherAgreesWithAnother(t *testing.T) {
	u, allowed := universe{rand.New(rand.NewPCG(1, 2))}, 0
	for range 20_000 {
		ceiling, own, target := u.rules(), u.rules(), u.target()
		passes := func(r Rules, openAllows bool) bool {
			has := func(entries []string, asDenial bool) bool {
				return slices.ContainsFunc(entries, func(e string) bool { return names(e, target, asDenial) })
			}
			return r.Mode != None && !has(r.Deny, true) && (has(r.Allow, false) || r.Mode == Open && openAllows)
		}
		policy, want := Policy{layer(t, Org, ceiling), layer(t, Sandbox, own)}, passes(ceiling, true) && passes(own, !target.UDP)
		if got := policy.Judge(target); got.Allowed != want {
			t.Fatalf("%v under %v and %v: %v", target, ceiling, own, got)
		}
		if want {
			if allowed++; target.Name != "" && !policy.Judge(Target{Name: target.Name}).Allowed {
				t.Fatalf("%v is allowed under %v and %v, and its DNS query is not", target, ceiling, own)
			}
		}
	}
	if allowed < 1000 {
		t.Errorf("only %d were allowed", allowed)
	}
}

func TestWhatADenialSuggestsAllowsIt(t *testing.T) {
	u := universe{rand.New(rand.NewPCG(3, 4))}
	for range 5000 {
		own, target := layer(t, Sandbox, u.rules()), u.target()
		if verdict := (Policy{own}).Judge(target); verdict.WouldAllow != "" {
			wider, err := own.Change(Rules{Allow: []string{verdict.WouldAllow}}, Rules{})
			if err != nil || !(Policy{wider}).Judge(target).Allowed {
				t.Fatalf("%q does not allow %v: %v", verdict.WouldAllow, target, err)
			}
		}
	}
}

func TestAdmittedRulesAreNeverTrimmedByAnAllowlist(t *testing.T) {
	u, admitted := universe{rand.New(rand.NewPCG(5, 6))}, 0
	for range 20_000 {
		rules := u.rules()
		rules.Deny = nil
		ceiling, own := Policy{layer(t, Org, rules)}, layer(t, Sandbox, Rules{Allow: []string{u.entry()}})
		if ceiling.Admit(own, nil) != nil {
			continue
		}
		admitted++
		for range 20 {
			if target := u.target(); (Policy{own}).Judge(target).Allowed && !ceiling.Judge(target).Allowed {
				t.Fatalf("%v was admitted under %v, which denies %v", own.Rules, rules, target)
			}
		}
	}
	if admitted < 1000 || admitted > 19_000 {
		t.Errorf("%d were admitted", admitted)
	}
}

func TestNoPolicyAllowsNothing(t *testing.T) {
	if (Policy{}).Judge(Target{Name: "a.com", Port: 443}).Allowed || (Policy{}).Unrestricted() {
		t.Error("it allows")
	}
}

func TestAnErrorLeavesAPasswordOut(t *testing.T) {
	for _, text := range []string{"user:hunter2@a.com", "https://user:hunter2@a.com/x", "https://hunter2@a.com"} {
		if _, err := Compile(Sandbox, Rules{Allow: []string{text}}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
