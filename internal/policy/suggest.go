package policy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
)

// Suggestion allows what a run did on the network, and no more.
type Suggestion struct {
	// Source is a policy. Its comments say what had to be left out, or left wider.
	Source string
	// Allow and HTTP are the same as a sandbox's network rules.
	Allow, HTTP []string
}

// Unrecorded is an attribute that a node adds to a connection some of whose requests have no record.
const Unrecorded = "unrecorded_requests"

const (
	suggestedHosts = 100
	// suggestedItems bounds each list for a host.
	suggestedItems = 100
	// suggestedText bounds the paths and refs in the whole document, which leaves room for the hosts' other rules.
	suggestedText = 48 * limits.KiB
)

// few is a set that notes when it couldn't take an item.
type few struct {
	items   map[string]bool
	partial bool
}

func (f *few) add(item string) {
	if f.items == nil {
		f.items = map[string]bool{}
	}
	// A record's text is clipped at 1 KiB, and has [secret] in place of one.
	if len(item) >= limits.KiB || !utf8.ValidString(item) || strings.Contains(item, "[secret]") || len(f.items) == suggestedItems && !f.items[item] {
		f.partial = true
	} else {
		f.items[item] = true
	}
}

func (f *few) sorted() []string { return slices.Sorted(maps.Keys(f.items)) }

// cel writes the items as a list, in ASCII.
func (f *few) cel() string { return listed(f.sorted(), strconv.QuoteToASCII) }

// visits are what a run did with one host.
type visits struct {
	host host
	// ports has "tcp/443", requestPorts those with requests, and refs "REPOSITORY REF".
	ports, requestPorts, methods, requests, refs few
	unrecorded                                   bool
}

type suggester struct {
	hosts   map[string]*visits
	secrets few
	dropped bool
	notes   []string
	room    int
	rules   writer
}

// Suggest returns the narrowest rules that allow a node's actions. It ignores any others.
func Suggest(seen iter.Seq[Action]) Suggestion {
	g := &suggester{hosts: map[string]*visits{}, room: suggestedText}
	for action := range seen {
		if spec := Catalogue[action.Name]; spec.OnNode {
			g.note(&subject{Action: action, spec: spec})
		}
	}
	names := slices.Sorted(maps.Keys(g.hosts))
	g.block("other-hosts", EgressConnect, nil, "!(host in "+listed(names, strconv.QuoteToASCII)+")", "host")
	var out Suggestion
	for i, name := range names {
		allow, http := g.forHost(g.hosts[name], fmt.Sprintf("%d-%.60s", i+1, strings.ReplaceAll(name, ":", "-")), limits.HTTPRules-len(out.HTTP))
		out.Allow, out.HTTP = append(out.Allow, allow...), append(out.HTTP, http...)
	}
	if g.fits(&g.secrets) {
		g.block("other-secrets", SecretUse, nil, `!(name + " " + host in `+g.secrets.cel()+")", "secret there")
	} else {
		g.notes = append(g.notes, "Too many secrets were used to list, so their use is not narrowed.")
	}
	if g.dropped {
		g.notes = append(g.notes, fmt.Sprintf("Hosts past the first %d, and any whose name is masked, are left out, and so blocked.", suggestedHosts))
	}
	var w writer
	w.WriteString("# Allows what the recorded run did on the network, and blocks other egress.\n")
	for _, note := range g.notes {
		w.WriteString("# " + note + "\n")
	}
	w.start(&rule{})
	out.Source = w.String() + g.rules.String()
	return out
}

func (g *suggester) note(s *subject) {
	text := func(name string) string { return fmt.Sprint(s.value(name)) }
	name := text("host")
	v := g.hosts[name]
	if v == nil {
		h, err := netpolicy.ParseEntry(name)
		addr, _ := netip.ParseAddr(name)
		// What a sandbox chose must not become a wildcard or a range.
		if err != nil || h.String() != name || h.Domain() != name && !addr.IsValid() || len(g.hosts) == suggestedHosts {
			g.dropped = true
			return
		}
		v = &visits{host: h}
		g.hosts[name] = v
	}
	port, _ := s.value("port").(int64)
	switch valid := port > 0 && port < 1<<16; {
	case s.Name == EgressConnect && valid:
		protocol := "tcp"
		if text("protocol") == "udp" {
			protocol = "udp"
		}
		v.ports.add(protocol + "/" + text("port"))
		v.unrecorded = v.unrecorded || s.Attributes[Unrecorded] == true
	case s.Name == EgressHTTP && valid:
		v.ports.add("tcp/" + text("port"))
		v.requestPorts.add("tcp/" + text("port"))
		v.methods.add(text("method"))
		v.requests.add(text("method") + " " + text("path"))
	case s.Name == GitPush:
		refs, _ := s.value("refs").([]Ref)
		for _, ref := range refs {
			v.refs.add(text("repository") + " " + ref.Name)
		}
	case s.Name == SecretUse:
		g.secrets.add(text("name") + " " + name)
	}
}

// fits reports whether a list is whole and has room, which it then takes.
func (g *suggester) fits(f *few) bool {
	n := len(scalar(f.cel()))
	if f.partial || n > min(g.room, limits.Condition/2) {
		return false
	}
	g.room -= n
	return true
}

func (g *suggester) block(name, action string, v *visits, when, what string) {
	r := &rule{name: name, patterns: []string{action}, when: &condition{source: when}, tier: Blocked, reason: "The recorded run did not use this " + what + "."}
	if v != nil {
		r.hosts = []host{v.host}
	}
	g.rules.rule(r)
}

// forHost writes a host's rules, and returns its network rules, of which at most that many are for HTTP.
func (g *suggester) forHost(v *visits, label string, most int) (allow, http []string) {
	// The one list that may be partial: it blocks the ports that it lacks.
	ports := few{items: v.ports.items}
	if g.fits(&ports) {
		g.block(label+"-ports", EgressConnect, v, `!(protocol + "/" + string(port) in `+ports.cel()+")", "port")
	}
	if v.ports.partial {
		g.notes = append(g.notes, fmt.Sprintf("%s: ports past the first %d are left out.", label, suggestedItems))
	}
	for _, protocol := range []string{"tcp", "udp"} {
		var numbers []string
		for _, port := range ports.sorted() {
			if number, ok := strings.CutPrefix(port, protocol+"/"); ok {
				numbers = append(numbers, number)
			}
		}
		// Few enough for the longest entry.
		for some := range slices.Chunk(numbers, 30) {
			place := v.host.String()
			if strings.Contains(place, ":") {
				place = "[" + place + "]"
			}
			entry, _ := netpolicy.ParseEntry(place + ":" + strings.Join(some, ",") + "/" + protocol)
			allow = append(allow, entry.String())
		}
	}
	// A rule on requests leaves a host nothing but HTTP, so it is only for one that is known to have had nothing else.
	if v.host.Domain() == "" || v.unrecorded || len(v.methods.items) == 0 || !maps.Equal(v.ports.items, v.requestPorts.items) {
		return allow, nil
	}
	if g.fits(&v.requests) {
		g.block(label+"-requests", EgressHTTP, v, `!(method + " " + path in `+v.requests.cel()+")", "method and path")
	} else if g.notes = append(g.notes, label+": its paths are too many or too long to list."); g.fits(&v.methods) {
		g.block(label+"-requests", EgressHTTP, v, "!(method in "+v.methods.cel()+")", "method")
	}
	if len(v.refs.items) > 0 && g.fits(&v.refs) {
		g.block(label+"-pushes", GitPush, v, `refs.exists(r, !(repository + " " + r.name in `+v.refs.cel()+"))", "ref")
	}
	if len(allow) > 1 {
		return allow, nil
	}
	return allow, v.httpRules(allow[0], most)
}

// httpRules returns a rule for each request, or failing that for each method, or else none.
func (v *visits) httpRules(place string, most int) []string {
	var exact, wide []string
	for _, request := range v.requests.sorted() {
		method, path, _ := strings.Cut(request, " ")
		exact = append(exact, method+" "+place+netpolicy.NormalPath(cmp.Or(path, "/")))
	}
	for _, method := range v.methods.sorted() {
		wide = append(wide, method+" "+place+"/**")
	}
	usable := func(rules []string, from *few) bool {
		layer, err := netpolicy.Compile(netpolicy.Sandbox, netpolicy.Rules{HTTP: rules})
		return err == nil && !from.partial && len(rules) <= most && slices.Equal(layer.Rules.HTTP, rules) &&
			!slices.ContainsFunc(from.sorted(), func(item string) bool { return strings.ContainsAny(item, "*,") })
	}
	if exact = slices.Compact(slices.Sorted(slices.Values(exact))); usable(exact, &v.requests) {
		return exact
	} else if usable(wide, &v.methods) {
		return wide
	}
	return nil
}
