package network

import (
	"fmt"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAnyTCPProtocolPassesWholeAndIsCounted(t *testing.T) {
	sb, size := create(t, hutch.Allow("a.test")), testhost.Bulk(20<<20)
	Equal(t, "echoes", Sh(t, sb, python(fmt.Sprintf(`import os, socket, threading
for data in [b"\0" + os.urandom(%d), b"PING", b"GET key\r\n", b"\x16"]:
    s = socket.create_connection(("a.test", 7000))
    def send(): s.sendall(data); s.shutdown(socket.SHUT_WR)
    threading.Thread(target=send).start()
    print(s.makefile("rb").read() == data, end=" ")`, size))), "True True True True")
	Eventually(t, "the bytes are counted", func() bool {
		sent, received, err := sb.Traffic(t.Context())
		return err == nil && sent == int64(size+15) && received == sent
	})
	Equal(t, "HTTP as it was written", Sh(t, sb, `curl -sf --path-as-is 'http://a.test:8080/x?a=1;b=%zz'`), "GET a.test:8080/x?a=1;b=%zz")
	Contains(t, Sh(t, sb, python(`import socket
s = socket.create_connection(("a.test", 80)); s.send(b"GET /reflect HTTP/1.1\r\nHost: a.test\r\n\r\n"); s.shutdown(socket.SHUT_WR)
print(s.makefile().read())`)), "200 OK", " end")
	Contains(t, denied(t, sb, talk("a.test", world.EchoPort, `get http://a/b\r\n`)), "looks like HTTP")
	Contains(t, Sh(t, sb, "curl -sv https://a.test/ 2>&1"), "issuer: CN=The tests' world")
	Equal(t, "a port without a server is no denial", denied(t, sb, greeting("a.test", world.ClosedPort)), "")
	denied(t, sb, "curl -s http://b.test")
	OK(t, sb.Terminate(t.Context()))
	Contains(t, history(t, sb), "dns a.test:0 allowed [sandbox: allow a.test]", "tcp a.test:443 allowed [sandbox: allow a.test]",
		"tcp a.test:7009 failed [connection refused]", "dns b.test:0 denied [sandbox: not on the allowlist]")
}

func TestUDPOnlyWhereARuleNamesIt(t *testing.T) {
	sb := create(t, &hutch.Rules{Mode: "open", Allow: []string{"a.test:7000"}})
	// The timeout is longer than the test waits: a denial must be told.
	script := python(`import os, socket
s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("a.test", 7000)); s.settimeout(9999)
for size in 0, 100, 9000:
    data = os.urandom(size); s.send(data); print(s.recv(65536) == data, end=" ")`)
	Contains(t, denied(t, sb, script), "udp a.test:7000", "[a.test:7000/udp]")
	Must(sb.ChangeNetwork(t.Context(), hutch.Allow("a.test:7000/udp"), nil))
	Equal(t, "echoes", Sh(t, sb, script), "True True True")
	Must(sb.ChangeNetwork(t.Context(), nil, hutch.Allow("a.test:7000/udp")))
	Contains(t, history(t, sb), "udp a.test:7000 cut")
}

func TestAChangeCutsOnlyWhatItForbids(t *testing.T) {
	sb := create(t, hutch.Allow("a.test", "b.test", "c.test"))
	cut, opened := hold(t, sb, "cat </dev/tcp/a.test/7001"), hold(t, sb, "curl -sN https://c.test/events?id=never")
	kept := hold(t, sb, `exec 3<>/dev/tcp/b.test/7001; head -1 <&3; until [ -e go ]; do sleep .05; done; echo 1 >&3; read -r one <&3; exit $one`)
	Must(sb.SetNetwork(t.Context(), &hutch.Rules{Allow: []string{"b.test"}, Http: []string{"GET c.test/other"}}))
	// On record already, as the call returns only then.
	Contains(t, history(t, sb), "tcp a.test:7001 cut [sandbox: not on the allowlist]", "tcp c.test:443 cut")
	Contains(t, fmt.Sprint(cut().Denials), "a.test")
	Contains(t, fmt.Sprint(opened().Denials), "HTTP rules")
	Sh(t, sb, "touch go")
	Equal(t, "what the other connection still echoed", kept().Code, 1)
}

func TestAResultListsOnlyItsOwnDenials(t *testing.T) {
	sb := create(t, nil)
	Equal(t, "of a command that succeeded", len(Exec(t, sb, hutch.Shell("curl -s a.test; sleep 1")).Exit.Denials), 0)
	Equal(t, "denials", denied(t, sb, "curl -s b.test; curl -s b.test; curl -s "+world.Server+":8080"),
		"dns b.test:0  [sandbox: not on the allowlist] [b.test]\ntcp "+world.Server+":8080  [sandbox: not on the allowlist] ["+world.Server+":8080]")
}

func TestRootCannotWidenItsRules(t *testing.T) {
	sb := create(t, hutch.Allow("a.test"))
	other := unique("") + ".test"
	script := fmt.Sprintf(`echo "nameserver %s" >/etc/resolv.conf; echo "%s %s" >>/etc/hosts
		for port in 65401 65402; do (printf 'GET http://%[3]s/ HTTP/1.0\r\n\r\n' >/dev/tcp/127.0.0.1/$port) 2>/dev/null; done
		curl -sf %[3]s || curl -sf x.%[3]s`, world.Resolver, world.Server, other)
	if Exec(t, sb, hutch.Command{Shell: script, User: "root"}).Exit.Code == 0 {
		t.Error("it got out")
	}
	nothingSaw(t, other)
	Must(sb.SetNetwork(t.Context(), &hutch.Rules{Mode: "open"}))
	Equal(t, "with rules that allow it", Exec(t, sb, hutch.Command{Shell: script, User: "root"}).Exit.Code, 0)
}

func TestConnectionsAndQueriesAreBounded(t *testing.T) {
	Long(t)
	sb, neighbour := create(t, hutch.Allow("a.test")), create(t, hutch.Allow("a.test"))
	hold(t, sb, python(`import socket, time
address, held = socket.gethostbyname("a.test"), []
try:
    while len(held) < 900:
        s = socket.create_connection((address, 7001)); s.recv(1); held.append(s)
except ConnectionError: pass
open("/tmp/held", "w").write(str(len(held))); print("full", flush=True); time.sleep(1000)`))
	Equal(t, "connections", Sh(t, sb, "cat /tmp/held"), fmt.Sprint(limits.Connections))
	Contains(t, unreached(t, sb, "a.test"), "too many connections")
	reaches(t, neighbour, "a.test")
	Sh(t, sb, "pkill python3")
	Eventually(t, "there is room again", func() bool { return Exec(t, sb, hutch.Shell(greeting("a.test", world.BannerPort))).Exit.Code == 0 })

	// Streams count too, beside the six connections that carry them.
	streams := create(t, &hutch.Rules{Http: []string{"a.test"}})
	Equal(t, "streams", Sh(t, streams, `node -e '
		const sessions = [...Array(6)].map(() => require("http2").connect("https://a.test"));
		const status = (s) => new Promise((done) => s.request({":path": "/events?id=never"}).on("response", (h) => done(h[":status"])));
		(async () => {
			await Promise.all(sessions.map((s) => new Promise((done) => s.on("remoteSettings", done))));
			let open = 0;
			while (await status(sessions[open % 6]) == 200) open++;
			console.log(open); process.exit();
		})()'`), fmt.Sprint(limits.Connections-6))

	if testhost.InLab() {
		t.Skip("NOT TESTED: an emulated sandbox can't exceed the DNS rate.")
	}
	denials := denied(t, neighbour, python(`import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("`+world.Resolver+`", 53))
for count in range(50000):
    s.send(b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1")
    if s.recv(99)[3] & 15 == 5: exit(count >= 1900)`))
	if !strings.Contains(denials, "DNS queries a second") {
		t.Errorf("got %s", denials)
	}
}

func TestHTTPRules(t *testing.T) {
	Long(t)
	sb := create(t, &hutch.Rules{Mode: "open", Http: []string{"get,HEAD api.test/v1/**", "POST api.test/sum"}})
	Equal(t, "a request that matches", Sh(t, sb, "curl -sf --path-as-is 'https://api.test/x/../v1/%61?q=/../'"), "GET api.test/v1/a?q=/../")
	Equal(t, "without TLS", Sh(t, sb, "curl -sf http://api.test/v1"), "GET api.test/v1")
	Contains(t, Sh(t, sb, "curl -sv https://api.test/v1 2>&1"), "CN=Hutch egress")
	Contains(t, Sh(t, sb, "curl -sv https://other.test/ 2>&1"), "CN=The tests' world")

	mark := unique("")
	tricks := []string{
		"-X DELETE https://api.test/v1/" + mark, "https://api.test/v1" + mark, "https://api.test:8443/" + mark, "http://api.test/" + mark,
		"https://api.test/v1/../" + mark, "https://api.test/v1/%2e%2E/" + mark, "https://api.test/v1/..%2f" + mark, "'https://api.test/v1/..;/" + mark + "'",
		"-H 'X-HTTP-Method-Override: DELETE' https://api.test/v1/" + mark, "'https://api.test/v1/" + mark + "?_method=put'",
		"--resolve api.test:443:" + world.Server + " https://api.test/" + mark, "-H 'Host: api.test' http://" + world.Server + "/" + mark,
		"-H 'Upgrade: raw' -H 'Connection: upgrade' --http1.1 https://api.test/v1/" + mark,
	}
	for _, trick := range tricks {
		if denied(t, sb, "curl -sf --path-as-is "+trick) == "" {
			t.Errorf("%s: no denial", trick)
		}
	}
	Contains(t, denied(t, sb, "curl -sf -H 'Host: other.test' https://api.test/v1/"+mark), `its Host "other.test"`)
	Contains(t, denied(t, sb, "set -e; exec 3<>/dev/tcp/api.test/7000; echo raw >&3; read -r <&3"), "only HTTP")
	Contains(t, unreached(t, sb, "api.test"), "only HTTP")
	Contains(t, denied(t, sb, "curl -sf -X PUT https://api.test/v2/x"), "[PUT api.test/v2/x]")
	Contains(t, Sh(t, sb, "curl -s https://api.test/v2"), `Hutch denied this request (sandbox: no HTTP rule matches)`)
	nothingSaw(t, mark)
	Contains(t, history(t, sb), "http api.test:443 GET /v1/a allowed [sandbox: http GET,HEAD api.test/v1/**]", "http api.test:443 PUT /v2/x denied")

	Must(sb.SetNetwork(t.Context(), &hutch.Rules{Mode: "open"}))
	for _, trick := range tricks {
		Sh(t, sb, "curl -sf --path-as-is "+trick)
	}
	Equal(t, "what gets out without the rules", len(outside.Seen(mark)), len(tricks))
}
