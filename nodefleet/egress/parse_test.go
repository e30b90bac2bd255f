package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/nodefleet/egress/spool"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// These are the parsers that a sandbox feeds. None of them dials. Package e2e/network has the rest.

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

var speeches = map[string]speech{
	"GET / HTTP/1.1\r\n": speaksHTTP, "\r\n\r\nget\t/a b  http/1.0\n": speaksHTTP, "PRI * HTTP/2.0\r\n": speaksHTTP, "\x16\x03\x01": speaksTLS, "\x15\x03\x03": speaksTLS,
	"CONNECT a:443 HTTP/1.1\r\n": speaksToProxy, "GET http://a/\r\n": speaksToProxy, "GET git+ssh://a/ HTTP/1.1\r\n": speaksToProxy,
	"": undecided, "\x16": undecided, "GET": undecided, "GET /a": undecided, "GET htt": undecided,
	"SSH-2.0-OpenSSH_9.2\r\n": speaksOther, "GET key\r\n": speaksOther, "*1\r\n": speaksOther, "CONNECT {}\r\n": speaksOther, "\x00\x00\x00\x08": speaksOther,
	"web1 GET /x HTTP/1.1 200\n": speaksOther, "GET /0.9\r\n": speaksOther, strings.Repeat("x", maxMethod+1): speaksOther, "GET /" + strings.Repeat("x", limits.HTTPHeader): speaksHTTP,
}

func TestRecognise(t *testing.T) {
	for start, want := range speeches {
		if got := recognise([]byte(start)); got != want {
			t.Errorf("%.40q is %d, want %d", start, got, want)
		}
	}
}

// No start of what Go's own server takes for a request is passed on as something else.
func FuzzRecognise(f *testing.F) {
	for start := range speeches {
		f.Add([]byte(start[:min(len(start), 100)]))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		line = append(line[:min(len(line), 300)], "\r\nHost: a\r\n\r\n"...)
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(line))); err != nil {
			recognise(line)
			return
		}
		for n := range line {
			if kind := recognise(line[:n]); kind == speaksOther || kind == undecided && n == len(line)-1 {
				t.Fatalf("%q of %q is %d", line[:n], line, kind)
			}
		}
	})
}

func clientHello(name string) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go tls.Client(client, &tls.Config{ServerName: name, NextProtos: []string{"imap"}}).Handshake() //nolint:errcheck // It gets no answer.
	record := make([]byte, 16<<10)
	return record[:must(server.Read(record))]
}

func TestAHelloIsReadFromRecordsOfAnySize(t *testing.T) {
	var records []byte
	for part := range slices.Chunk(clientHello("a.example")[5:], 7) {
		records = append(append(records, 22, 3, 1, 0, byte(len(part))), part...)
	}
	if h, read := readHello(records[:2], bytes.NewReader(records[2:])); h == nil || h.name != "a.example" || h.mayBeHTTP() || !bytes.Equal(read, records) {
		t.Errorf("got %v from %d of %d bytes", h, len(read), len(records))
	}
}

func FuzzHello(f *testing.F) {
	f.Add(clientHello("a.example"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		rest := bytes.NewReader(sent[len(sent)/2:])
		if _, read := readHello(sent[:len(sent)/2], rest); !bytes.Equal(append(read, must(io.ReadAll(rest))...), sent) {
			t.Fatal("bytes were lost")
		}
	})
}

func newDoor(t testing.TB, bundle *nodev1.Bundle) *Door {
	service := must(Open(t.TempDir(), Config{}, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { must(0, service.Close()) })
	service.Renew()
	d := service.NewDoor(t.TempDir())
	d.lookups.Store(maxLookups) // So that no resolver is asked.
	must(0, d.Set(bundle))
	return d
}

func allowing(version int64, entries ...string) *nodev1.Bundle {
	return &nodev1.Bundle{Version: version, Layers: []*nodev1.Layer{{Owner: netpolicy.Sandbox, Rules: &hutchv1.NetworkRules{Allow: entries}}}}
}

func resolves(t *testing.T, d *Door, name string) bool {
	var answer dns.Msg
	must(0, answer.Unpack(d.answer(t.Context(), new(dns.Msg).SetQuestion(name, dns.TypeA))))
	return len(answer.Answer) > 0
}

func FuzzDNS(f *testing.F) {
	for _, name := range []string{"a.Allowed.example.", `a\.allowed.example.`, `a.allowed.example\000.x.`, "."} {
		f.Add(must(new(dns.Msg).SetQuestion(name, dns.TypeA).Pack()))
	}
	d := newDoor(f, allowing(1, "*.allowed.example"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		query, answer := parseQuery(packet), new(dns.Msg)
		if query == nil {
			return
		}
		packet = d.answer(t.Context(), query)
		if err := answer.Unpack(packet); err != nil || answer.Id != query.Id || len(packet) > dns.MinMsgSize {
			t.Fatalf("%v has the answer %v, %v", query, answer, err)
		}
		name := strings.ToLower(query.Question[0].Name)
		for _, record := range answer.Answer {
			got := d.names.target(netip.AddrPortFrom(netip.AddrFrom4([4]byte(record.(*dns.A).A.To4())), 1), false)
			if got.Name+"." != name || !dns.IsSubDomain("allowed.example.", name) {
				t.Fatalf("%s leads to %v", name, got)
			}
		}
	})
}

func TestAnOlderBundleIsIgnoredAndABadOneAllowsNothing(t *testing.T) {
	d := newDoor(t, allowing(2, "a.example"))
	must(0, d.Set(allowing(1, "b.example")))
	if !resolves(t, d, "a.example.") || resolves(t, d, "b.example.") {
		t.Error("the older one counts")
	}
	if d.Set(allowing(3, "a.example", "a-later-preset")) == nil || resolves(t, d, "a.example.") || d.Version() != 0 {
		t.Error("the one before still counts")
	}
}

func TestNothingGoesAheadUnrecorded(t *testing.T) {
	d := newDoor(t, allowing(1, "a.example"))
	if !resolves(t, d, "a.example.") {
		t.Error("with room in the spool, it was refused")
	}
	must(0, d.service.Spool.Close())
	d.service.Spool = must(spool.Open(t.TempDir(), 1))
	if resolves(t, d, "a.example.") {
		t.Error("with a full spool, it went ahead")
	}
}

func TestOneSandboxCannotFillTheSpool(t *testing.T) {
	greedy := newDoor(t, allowing(1, "a.example"))
	must(0, greedy.service.Spool.Close())
	greedy.service.Spool = must(spool.Open(t.TempDir(), 4*spoolShare))
	modest := greedy.service.NewDoor(t.TempDir())
	modest.lookups.Store(maxLookups)
	must(0, modest.Set(allowing(1, "a.example")))
	for range spoolShare / 10 {
		resolves(t, greedy, "b.example.")
	}
	if resolves(t, greedy, "a.example.") || !resolves(t, modest, "a.example.") {
		t.Error("the wrong one has a network")
	}
}

func TestStandInsSurviveARestartAndAreUsedAgainOldestFirst(t *testing.T) {
	path := filepath.Join(t.TempDir(), namesFile)
	before := &names{path: path}
	for i := range limits.Names + 1 {
		must(before.address(fmt.Sprint("n", i)))
	}
	after := &names{path: path}
	for _, c := range [][2]string{{"n2", "198.18.0.3"}, {fmt.Sprint("n", limits.Names), "198.18.0.1"}, {"n0", "198.18.0.2"}} {
		if got := must(after.address(c[0])); got.String() != c[1] || after.target(netip.AddrPortFrom(got, 1), false).Name != c[0] {
			t.Errorf("%s has %v, want %s", c[0], got, c[1])
		}
	}
}

// Whatever a request holds, the value gets only into the one header and the one parameter.
func FuzzLend(f *testing.F) {
	const placeholder, value = "PLACE", "the+real/value"
	f.Add("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("u:"+placeholder)), "key=PLACE&x=PLACE")
	f.Add("Other", placeholder, "key=1;x=PLACE")
	message := allowing(1)
	message.Loans = []*nodev1.Loan{{Name: "K", Placeholder: placeholder, Value: value, Hosts: []string{"a.example"}, Headers: []string{"Authorization"}, Query: []string{"key"}}}
	b := must(parseBundle(message))
	f.Fuzz(func(t *testing.T, name, header, query string) {
		for _, c := range []struct {
			host     string
			verified bool
		}{{"a.example", true}, {"a.example", false}, {"b.example", true}} {
			r := &http.Request{Header: http.Header{name: {header}}, URL: &url.URL{RawQuery: query}}
			lent := lend(b, netpolicy.Target{Name: c.host, Port: 443}, c.verified, r)
			inHeader, inQuery := r.Header[name][0] != header, r.URL.RawQuery != query
			if (inHeader || inQuery) != (len(lent.used) > 0) || len(lent.used) > 0 && (c.host != "a.example" || !c.verified) || inHeader && !strings.EqualFold(name, "Authorization") {
				t.Fatalf("%v got %v and %s", c, r.Header, r.URL.RawQuery)
			}
			given := strings.Split(query, "&")
			for i, pair := range strings.Split(r.URL.RawQuery, "&") {
				if pair != given[i] && pair != "key="+url.QueryEscape(value) {
					t.Fatalf("%s becomes %s", query, r.URL.RawQuery)
				}
			}
		}
	})
}
