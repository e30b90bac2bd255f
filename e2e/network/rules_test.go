package network

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestPackagesInstallOnlyWhenAllowed(t *testing.T) {
	Long(t)
	sb := create(t, nil)
	for _, c := range []struct{ preset, host, script, want string }{
		{"pypi", "pypi.org", `pip install -q --retries 0 cowsay && python -c 'import cowsay; print(cowsay.WORD)'`, "from pip"},
		{"npm", "registry.npmjs.org", `npm install -s --fetch-retries 0 --no-audit greet && node -p 'require("greet")'`, "from npm"},
		{"github", "github.com", `git clone -q https://github.com/acme/app.git && cat app/file`, "from git"},
	} {
		Contains(t, denied(t, sb, c.script), "dns "+c.host+":0", "["+c.preset+"]")
		Must(sb.ChangeNetwork(t.Context(), hutch.Allow(c.preset), nil))
		Equal(t, c.preset, Sh(t, sb, c.script), c.want)
	}
}

func TestModesEntriesAndDenials(t *testing.T) {
	sb := create(t, nil)
	Equal(t, "the default", Must(sb.Info(t.Context())).Network.Mode, "allowlist")
	for _, c := range []struct {
		rules         *hutch.Rules
		reached, kept []string
	}{
		{&hutch.Rules{}, nil, []string{"a.test", world.Server}},
		{hutch.Allow("*.Example.TEST."), []string{"a.example.test", "A.b.example.test."}, []string{"example.test", "aexample.test", world.Server}},
		{hutch.Allow("bücher.test"), []string{"xn--bcher-kva.test"}, []string{"bucher.test"}},
		{hutch.Allow("a.test:7001", "b.test:80,443"), []string{"a.test"}, []string{"b.test"}},
		{hutch.Allow("203.0.113.10/31:7000-7001"), []string{world.Server, world.Other}, []string{"203.0.113.12", "a.test"}},
		{&hutch.Rules{Allow: []string{"*.test"}, Deny: []string{"b.test", "c.test:7001"}}, []string{"a.test"}, []string{"b.test", "c.test"}},
		{&hutch.Rules{Mode: "open"}, []string{"a.test", world.Server}, nil},
		{&hutch.Rules{Mode: "open", Deny: []string{world.Server}}, []string{world.Other}, []string{world.Server, "a.test"}},
		{&hutch.Rules{Mode: "none", Allow: []string{"a.test"}}, nil, []string{"a.test"}},
	} {
		Must(sb.SetNetwork(t.Context(), c.rules))
		for _, host := range c.reached {
			reaches(t, sb, host)
		}
		for _, host := range c.kept {
			Contains(t, unreached(t, sb, host), " "+host+":")
		}
	}
}

func TestAMalformedEntryChangesNothing(t *testing.T) {
	sb := create(t, hutch.Allow("a.test"))
	bad := hutch.Allow("b.test", "https://user:hunter2@API.example.com/v1")
	for _, err := range []error{Err(sb.SetNetwork(t.Context(), bad)), Err(dev.Client.Create(t.Context(), hutch.Options{Network: bad}))} {
		Equal(t, "message", Refused(t, err, "invalid_argument").Message,
			`the allow entry "https://API.example.com/v1" is malformed: it is a URL; write its host alone, as "api.example.com"`)
	}
	Refused(t, Err(sb.ChangeNetwork(t.Context(), hutch.Allow("b.test"), hutch.Allow("c.test"))), "invalid_argument")
	Equal(t, "rules", Must(sb.Info(t.Context())).Network.Allow, []string{"a.test"})
}

func TestForbiddenPlacesStayClosedInEveryMode(t *testing.T) {
	outside.Point("mapped.test", "::ffff:"+world.Private)
	outside.Point("mixed.test", world.Private, world.Server)
	sb := create(t, &hutch.Rules{Mode: "open", Allow: []string{"0.0.0.0/0", "*.test"}})
	reaches(t, sb, "mixed.test")
	for host, class := range map[string]string{world.Private: "private", "private.test": "private", "mapped.test": "private", world.Node: "node", "node.test": "node"} {
		Contains(t, unreached(t, sb, host), "it is a "+class+" address")
	}
	// A name that was public when it was looked up.
	outside.Point("rebound.test", world.Server)
	reaches(t, sb, "rebound.test")
	standIn := Sh(t, sb, "getent hosts rebound.test | cut -d' ' -f1")
	outside.Point("rebound.test", world.Private)
	Eventually(t, "the new address is refused", func() bool { return Exec(t, sb, hutch.Shell(greeting(standIn, world.BannerPort))).Exit.Code != 0 })
	nothingSaw(t, "tcp "+world.Private)
	nothingSaw(t, "tcp "+world.Node)

	for _, port := range []int{25, 465, 587} {
		Contains(t, denied(t, sb, greeting("a.test", port)), "SMTP")
		nothingSaw(t, fmt.Sprint("tcp ", world.Server, ":", port))
	}
}

func TestSandboxesCannotReachEachOther(t *testing.T) {
	open := &hutch.Rules{Mode: "open"}
	a, b := create(t, open), create(t, open)
	hold(t, a, python("import socket\ns = socket.create_server(('', 7100)); print('up', flush=True)\nwhile True: s.accept()[0].send(b'private\\n')"))
	// Every sandbox has this address, and it leads each to itself.
	own := Sh(t, a, python("import socket\ns = socket.create_connection(('a.test', 7001)); print(s.getsockname()[0])"))
	Equal(t, "from itself", Sh(t, a, greeting(own, 7100)), "private")
	denied(t, b, greeting(own, 7100))
	denied(t, a, greeting(world.Server, 7100)) // Nor does the world's address lead back to the sandbox.
}

func TestOnlyAllowedNamesAndAddressQueriesGetOut(t *testing.T) {
	allowed, other := unique("")+".test", unique("")+".test"
	sb := create(t, hutch.Allow(allowed, "missing.test", world.Resolver+":53/udp"))
	const ask = `import socket, struct
def ask(name, kind, tcp=False):
    query = struct.pack("!6H", 7, 256, 1, 0, 0, 0) + b"".join(bytes([len(p)]) + p.encode() for p in name.split(".")) + struct.pack("!BHH", 0, kind, 1)
    s = socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM); s.connect(("` + world.Resolver + `", 53))
    s.send(struct.pack("!H", len(query)) * tcp + query)
    _, flags, _, answers = struct.unpack("!4H", s.recv(999)[2 * tcp:][:8]); print(flags & 15, answers, end=", ")
`
	Equal(t, "codes and answers", Sh(t, sb, python(fmt.Sprintf(
		"%sask(%q, 1); ask(%[2]q, 1, True); ask(%[2]q, 28); ask(%[2]q, 16); ask(%q, 1); ask(%[3]q, 1, True); ask(%[3]q, 28); ask('missing.test', 1)", ask, allowed, other))),
		"0 1, 0 1, 0 0, 5 0, 3 0, 3 0, 3 0, 3 0,")
	Contains(t, strings.Join(outside.Seen(allowed), "\n"), "dns A")
	nothingSaw(t, other)
	nothingSaw(t, "dns TXT")
}

func TestSharingAnAddressGainsNothing(t *testing.T) {
	Long(t)
	other := unique("") + "-b.test" // Which never has "a.test" in it.
	sb := create(t, hutch.Allow("a.test"))
	const get = `GET /second HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n`
	tricks := map[string]string{
		"SNI":            fmt.Sprintf("curl -sf --connect-to %s:443:a.test:443 https://%[1]s/", other),
		"Host":           fmt.Sprintf("curl -sf -H 'Host: %s' http://a.test:8080/", other),
		"HTTP/2":         fmt.Sprintf("curl -sf --http2-prior-knowledge -H 'Host: %s' http://a.test/", other),
		"as a proxy":     fmt.Sprintf("curl -sf -x http://a.test:80 http://%s/", other),
		"second request": "(" + talk("a.test", 80, `GET / HTTP/1.1\r\nHost: a.test\r\n\r\n`+fmt.Sprintf(get, other)) + ") | grep 'GET " + other + "'",
		"slowly":         fmt.Sprintf(`exec 3<>/dev/tcp/a.test/80; printf G >&3; sleep .5; printf '%s' >&3; grep 'GET %s' <&3`, fmt.Sprintf(get, other)[1:], other),
	}
	for name, script := range tricks {
		if denied(t, sb, script) == "" {
			t.Errorf("%s: no denial", name)
		}
	}
	Contains(t, denied(t, sb, "curl -sf --request-target x:http://"+other+"/ a.test"), "a proxy can be used only")
	Contains(t, denied(t, sb, "curl -sf -H 'Host: a.test:x."+other+"' a.test"), "its Host")
	Contains(t, denied(t, sb, "curl -sfk https://$(getent hosts a.test | cut -d' ' -f1)/"), `TLS server name ""`)
	Contains(t, denied(t, sb, fmt.Sprintf("curl -sf --resolve a.test:443:%s https://a.test/", world.Server)), world.Server+":443")
	nothingSaw(t, other)

	// The server itself falls for each. An address has no name to be held to, until that name is denied.
	Must(sb.SetNetwork(t.Context(), &hutch.Rules{Mode: "open"}))
	for _, script := range tricks {
		Contains(t, Sh(t, sb, strings.ReplaceAll(script, "a.test", world.Server)), "GET "+other)
	}
	Must(sb.ChangeNetwork(t.Context(), &hutch.Rules{Deny: []string{other}}, nil))
	for _, script := range tricks {
		denied(t, sb, strings.ReplaceAll(script, "a.test", world.Server))
	}
}

func TestCeilingsAndDefaults(t *testing.T) {
	set := func(kind hutch.PolicyKind, template string, rules *hutch.Rules) {
		Must(dev.Admin.SetNetworkPolicy(t.Context(), kind, template, rules))
		t.Cleanup(func() { Must(dev.Admin.SetNetworkPolicy(context.Background(), kind, template, nil)) })
	}
	before := create(t, &hutch.Rules{Mode: "open"})
	wait := hold(t, before, "cat </dev/tcp/c.other.test/7001")
	Refused(t, Err(dev.Client.SetNetworkPolicy(t.Context(), hutch.OrgCeiling, "", hutch.Allow("a.test"))), "permission_denied")
	Refused(t, Err(dev.Admin.SetNetworkPolicy(t.Context(), hutch.OrgCeiling, "", hutch.Allow())), "invalid_argument")
	set(hutch.OrgCeiling, "", hutch.Allow("*.inside.test", "pypi"))
	set(hutch.ProjectCeiling, "", &hutch.Rules{Deny: []string{"b.inside.test"}})
	Contains(t, fmt.Sprint(wait().Denials), "org: not on the allowlist")
	reaches(t, before, "a.inside.test")
	Contains(t, unreached(t, before, "b.inside.test"), "project: deny b.inside.test")
	Must(before.ChangeNetwork(t.Context(), hutch.Allow("pypi"), nil))

	for _, beyond := range []*hutch.Rules{{Mode: "open"}, hutch.Allow("pypi", "inside.test"), hutch.Allow("b.inside.test"), {Http: []string{"GET c.test/"}}} {
		Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Network: beyond})), "network_forbidden")
	}
	set(hutch.DefaultRules, "", hutch.Allow("a.inside.test"))
	sb := create(t, nil)
	reaches(t, sb, "a.inside.test")
	Refused(t, Err(sb.ChangeNetwork(t.Context(), hutch.Allow("npm"), nil)), "network_forbidden")
	set(hutch.DefaultRules, "base", hutch.Allow("pypi"))
	Equal(t, "the template's default", Must(create(t, nil).Info(t.Context())).Network.Allow, []string{"pypi"})
	Equal(t, "rules of its own", Must(create(t, &hutch.Rules{}).Info(t.Context())).Network.Allow, nil)
	Refused(t, Err(dev.Admin.SetNetworkPolicy(t.Context(), hutch.DefaultRules, "bsae", hutch.Allow("pypi"))), "template_not_found")
}
