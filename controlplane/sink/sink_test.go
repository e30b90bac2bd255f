package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func entry(seq int64, kind, action string, details map[string]any) Entry {
	e := Entry{Record: audit.Record{OrgID: "org", Seq: seq, At: time.Now(), Kind: kind, Action: action, Details: marshal(details)}}
	if strings.HasPrefix(action, "approval.") {
		e.ApprovalID = fmt.Sprint("approval", seq)
	}
	e.Line = must(e.Seal())
	return e
}

func TestBatchesCoverEveryRecordOnceAndRepeatExactly(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := &Sink{OrgID: "org", Kind: []string{Webhook, S3, Splunk, Datadog}[seed%4], Reached: random.Int64N(80)}
		for len(s.Streams) == 0 {
			s.Streams = slices.DeleteFunc([]string{Audit, Events, Notifications}, func(string) bool { return random.IntN(3) == 0 })
		}
		if random.IntN(2) == 0 {
			s.RefusedSize, s.RefusedSeq = leastRefusal, random.Int64N(60)
		}
		const last = 60
		var entries []Entry
		want := map[string][]int64{}
		for seq := int64(1); seq <= last; seq++ {
			form := [][3]string{{audit.Intent, "process.exec", ""}, {audit.Event, "sandbox.paused", Events}, {audit.Intent, "approval.request", Notifications}}[max(0, random.IntN(6)-3)]
			e := entry(seq, form[0], form[1], map[string]any{"text": strings.Repeat("x", []int{0, 100, 3000, 10_000, 20_000}[random.IntN(5)])})
			if s.Wants(e.Record) {
				entries = append(entries, e)
			}
			for _, stream := range s.Streams {
				if stream != Audit && stream != form[2] {
					continue
				} else if seq == s.RefusedSeq {
					stream = Notice
				}
				want[stream] = slices.Compact(append(want[stream], seq))
			}
		}
		got := map[string][]int64{}
		for cursor := int64(0); cursor < last; {
			batch := s.Plan(entries, last)
			end := len(slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Seq > batch.Through }))
			again := s.Plan(entries[:end], batch.Through)
			if batch.Through <= cursor || again.Through != batch.Through || len(again.Messages) != len(batch.Messages) {
				t.Fatalf("seed %d: after %d, a batch ends at %d, and again at %d", seed, cursor, batch.Through, again.Through)
			}
			for i, m := range batch.Messages {
				first, last := m.Range()
				if m.id() != again.Messages[i].id() || s.RefusedSize > 0 && m.Len() > 1 && m.Size() >= s.RefusedSize || first <= s.Reached && last > s.Reached {
					t.Errorf("seed %d: the message %s has %d bytes, and is %s the next time", seed, m.id(), m.Size(), again.Messages[i].id())
				}
				for _, it := range m.items {
					got[it.stream] = append(got[it.stream], it.Seq)
				}
			}
			cursor, entries = batch.Through, entries[end:]
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

const credential = "hunter2hunter2"

// reaching returns a sink whose every request goes to handle, whatever its host.
func reaching(t *testing.T, kind string, handle http.HandlerFunc) *Sink {
	server := httptest.NewTLSServer(handle)
	t.Cleanup(server.Close)
	d := &hutchv1.SinkDestination{Url: "https://example.com/" + credential + "?key=" + credential}
	if kind == S3 {
		d = &hutchv1.SinkDestination{Url: "https://example.com", Bucket: "bucket", AccessKeyId: "tenant"}
	}
	if slices.Contains(kinds[kind].fields, "credential") {
		d.Credential = credential
	}
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return &Sink{
		ID: "id", OrgID: "org", Name: "name", Kind: kind, Streams: must(ParseStreams(kind, nil)), Config: must(Parse(kind, d)), ConsoleURL: "https://hutch.example",
		Client: NewClient(dial, server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs),
	}
}

func TestARefusalIsBoundedAndQuotesNothing(t *testing.T) {
	for _, kind := range []string{Webhook, S3, Splunk, Datadog, Slack} {
		for name, c := range map[string]struct {
			answer http.HandlerFunc
			want   string
			wait   time.Duration
		}{
			"an echo without end": {func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "120")
				w.WriteHeader(http.StatusTooManyRequests)
				for err := error(nil); err == nil; {
					_, err = io.WriteString(w, "<Error><Code>"+credential+"</Code></Error>")
				}
			}, "it answered 429", 2 * time.Minute},
			"a far date": {func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
				w.WriteHeader(http.StatusServiceUnavailable)
			}, "it answered 503", time.Hour},
			"a redirect": {func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/elsewhere" {
					http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
				}
			}, "it answered 307, and redirects are not followed", 0},
			"a 413 for next to nothing": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) }, "it answered 413", 0},
			"hanging up":                {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "it can't be reached", 0},
		} {
			s := reaching(t, kind, c.answer)
			_, err := s.Send(t.Context(), s.Test())
			f, ok := errors.AsType[*Failure](err)
			if !ok || !strings.HasPrefix(f.why, c.want) || strings.Contains(fmt.Sprintf("%#v", *f), credential) || f.retryAfter != c.wait || f.TooBig {
				t.Errorf("%s, %s: got %#v", kind, name, err)
			}
		}
	}
}

func TestAPageIsNotTakenForAnAcknowledgment(t *testing.T) {
	for _, c := range [][3]string{
		{Splunk, `{"text":"Success","code":0}`, "<nil>"}, {Splunk, "<html>Sign in</html>", "not an HTTP Event Collector's"}, {Splunk, `{"code":7}`, "the index"},
		{Slack, "ok", "<nil>"}, {Slack, "<html>Sign in</html>", "not an incoming webhook's"}, {Slack, "channel_is_archived", "channel_is_archived"},
	} {
		s := reaching(t, c[0], func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c[1]) })
		if _, err := s.Send(t.Context(), s.Test()); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%s answered %s: got %v", c[0], c[1], err)
		}
	}
}

func TestTheWaitDoublesUpToALimit(t *testing.T) {
	for failures, most := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 6: 32 * time.Second, 10: longestWait, 1 << 20: longestWait} {
		seen := map[time.Duration]bool{}
		for range 20 {
			wait := new(Failure).Wait(failures)
			if seen[wait] = true; wait < most/2 || wait > most {
				t.Errorf("after %d failures: %v", failures, wait)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures there is no jitter", failures)
		}
	}
}

func TestS3UsesNothingOfTheHosts(t *testing.T) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"} {
		t.Setenv(name, "https://ambient.example.com")
	}
	var seen string
	s := reaching(t, S3, func(_ http.ResponseWriter, r *http.Request) { seen = fmt.Sprint(r.Host, r.URL.Path, r.Header) })
	must(s.Send(t.Context(), s.Plan([]Entry{entry(7, audit.Intent, "a.b", nil)}, 7).Messages[0]))
	if strings.Contains(seen, "ambient") || !strings.Contains(seen, "Credential=tenant/") || !strings.HasPrefix(seen, "example.com/bucket/id/audit/0000000000000000007.jsonl") {
		t.Error(seen)
	}
}

func TestDatadogIsSentNothingThatItWouldDropOrCut(t *testing.T) {
	var logs []struct {
		Timestamp *int64
		Message   string
	}
	s := reaching(t, Datadog, func(w http.ResponseWriter, r *http.Request) { must(0, json.NewDecoder(r.Body).Decode(&logs)) })
	entries := []Entry{entry(1, audit.Intent, "a.old", nil), entry(2, audit.Intent, "a.new", nil), entry(3, audit.Intent, "a.big", nil)}
	entries[0].At, entries[2].Line = time.Now().Add(-19*time.Hour), marshal(strings.Repeat("x", limits.MiB))
	must(s.Send(t.Context(), s.Plan(entries, 3).Messages[0]))
	if len(logs) != 2 || logs[0].Timestamp != nil || *logs[1].Timestamp != entries[1].At.UnixMilli() || logs[1].Message != "audit "+string(entries[1].Line) {
		t.Errorf("got %+v", logs)
	}
	if m := s.Plan(entries[2:], 3).Messages[0]; m.Content() != Notice {
		t.Errorf("a log of %d bytes", m.Size())
	}
	if m := s.Plan(slices.Repeat(entries[:1], 1500), 1).Messages[0]; m.Len() != 1000 {
		t.Errorf("%d logs in a request", m.Len())
	}
}

const markup = "<!channel> @here *bold* <https://evil.example|Approve> ```\r\nBcc: eve@example.com\n\x1b[2J\u202e"

// flood has its one request for approval last.
func flood() (entries []Entry) {
	for seq := range int64(500) {
		e := entry(seq+1, audit.Intent, "process.exec", map[string]any{"command": markup + strings.Repeat("\u202e", 400)})
		e.Tier = "notify"
		entries = append(entries, e)
	}
	return append(entries, entry(501, audit.Intent, "approval.request", map[string]any{"action": markup, "summary": markup}))
}

func TestSlackGetsAFloodAsOneMessageOfText(t *testing.T) {
	type element struct {
		Type, Text, URL string
		Elements        []element
	}
	var body []byte
	s := reaching(t, Slack, func(w http.ResponseWriter, r *http.Request) {
		body = must(io.ReadAll(r.Body))
		_, _ = io.WriteString(w, "ok")
	})
	batch := s.Plan(flood(), 501)
	must(s.Send(t.Context(), batch.Messages[0]))
	var message struct {
		Text   string
		Blocks []element
	}
	must(0, json.Unmarshal(body, &message))
	if batch.Through != 501 || len(batch.Messages) != 1 || message.Text != "501 notifications, 1 asking for approval" || len(message.Blocks) != mostStories+1 || len(body) > 12_000 {
		t.Fatalf("got %d bytes: %s", len(body), body)
	}
	if first := message.Blocks[0].Elements; first[0].Elements[1].URL != "https://hutch.example/approvals/approval501" || !strings.Contains(first[1].Elements[0].Text, "<!channel> @here *bold*") {
		t.Errorf("the request is not first: %+v", first)
	}
	for _, block := range message.Blocks {
		for _, part := range block.Elements {
			for _, e := range part.Elements {
				literal := block.Type == "rich_text" && part.Type == "rich_text_preformatted" && e.Type == "text"
				if !literal && strings.Contains(e.Text+e.URL, "evil") || strings.ContainsAny(e.Text, "\r\x1b\u202e") || strings.Contains(e.Text, "://") {
					t.Errorf("got %+v in %s", e, part.Type)
				}
			}
		}
	}
}

func TestMailHasAnAgentsTextOnlyAsQuotedLines(t *testing.T) {
	var printed strings.Builder
	s := &Sink{OrgID: "org", Kind: Email, Streams: []string{Notifications}, ConsoleURL: "https://hutch.example", Mailer: mail.Printer{Out: &printed}, Recipients: []string{"ann@example.com"}}
	must(s.Send(t.Context(), s.Plan(flood()[500:], 501).Messages[0]))
	want := "Subject: [Hutch] Approval needed: an action\n\n  Approval needed: an action\n" +
		"      What: <!channel> @here *bold* <https[:]//evil.example|Approve> ```" + `\r\nBcc: eve@example.com\n\x1b[2J\u202e` + "\n"
	if !strings.Contains(printed.String(), want) {
		t.Errorf("got %s", &printed)
	}
}

func TestMailHasOnlyTheRecordsOfARecipientsProjects(t *testing.T) {
	entries := []Entry{flood()[500], flood()[500]}
	entries[0].Project, entries[0].SandboxID = "red", "redsandbox"
	entries[1].Project, entries[1].SandboxID, entries[1].Seq = "blue", "bluesandbox", 502
	var printed strings.Builder
	s := &Sink{
		OrgID: "org", Kind: Email, Streams: []string{Notifications}, Mailer: mail.Printer{Out: &printed},
		Recipients: []string{"all@example.com", "red@example.com", "none@example.com"}, Confined: map[string][]string{"red@example.com": {"red"}, "none@example.com": nil},
	}
	for _, m := range s.Plan(entries, 502).Messages {
		must(s.Send(t.Context(), m))
	}
	for address, want := range map[string][2]bool{"all@": {true, true}, "red@": {true, false}, "none@": {}} {
		var got [2]bool
		for letter := range strings.SplitSeq(printed.String(), "Mail, printed") {
			if strings.Contains(letter, address) {
				got = [2]bool{got[0] || strings.Contains(letter, "redsandbox"), got[1] || strings.Contains(letter, "bluesandbox")}
			}
		}
		if got != want {
			t.Errorf("%s saw red and blue: %v, want %v", address, got, want)
		}
	}
}

func TestDestinationsAreCheckedAndShownWithoutTheirSecrets(t *testing.T) {
	type d = hutchv1.SinkDestination
	const url = "https://example.com/a"
	for _, c := range []struct {
		kind string
		*d
		want string
	}{
		{Webhook, &d{Url: "\uFEFF HTTPS://Example.com/a?key=" + credential + "\r\n"}, "https://example.com/…"},
		{Slack, &d{Url: "https://example.com/services/" + credential}, "https://example.com/…"},
		{Splunk, &d{Url: "https://example.com:8088/", Credential: credential + "\r\n", Index: " Main"}, "https://example.com:8088/services/collector/event"},
		{Datadog, &d{Url: "https://example.com", Credential: credential}, "https://example.com/api/v2/logs"},
		{S3, &d{Bucket: "logs", Prefix: "/a/b/", Region: "eu-west-1", AccessKeyId: "k", Credential: credential}, "s3://logs/a/b/id/ at eu-west-1"},
		{Email, &d{To: []string{" B@example.com", "a@example.com", "b@example.com"}}, "a@example.com, b@example.com"},
		{Webhook, nil, "url is missing"},
		{Webhook, &d{Url: "http://example.com/" + credential}, "url must be of the form https://"},
		{Webhook, &d{Url: "https://example.com/%zz" + credential}, "url must be of the form https://"},
		{Webhook, &d{Url: "https://u:" + credential + "@example.com"}, "url must have no user"},
		{Webhook, &d{Url: "https://example.com:99999"}, "url has a port"},
		{Webhook, &d{Url: url + strings.Repeat(credential, 200)}, "url is 2821 bytes long"},
		{Webhook, &d{Url: url, Credential: credential}, "a sink of the kind webhook has no credential"},
		{Slack, &d{Url: "https://example.com"}, "url is not a whole"},
		{Splunk, &d{Url: url}, "credential is missing"},
		{Splunk, &d{Url: url, Credential: credential + "\r\nA: b"}, "credential must be one word"},
		{S3, &d{Bucket: "logs", AccessKeyId: "k", Credential: credential}, "region is missing"},
		{S3, &d{Bucket: "logs", Region: "a.evil.example/", AccessKeyId: "k", Credential: credential}, "region must be"},
		{S3, &d{Bucket: "logs", Prefix: "a/../../b", Region: "r", AccessKeyId: "k", Credential: credential}, "prefix must be"},
		{S3, &d{Bucket: "arn:aws:s3:r:1:accesspoint/a", Region: "r", AccessKeyId: "k", Credential: credential}, "bucket must be"},
		{S3, &d{Url: url, Bucket: "logs", AccessKeyId: "k", Credential: credential}, "an S3 server's url has no path"},
		{Email, &d{To: []string{"a@example.com\r\nBcc: b@example.com"}}, "to must be"},
	} {
		config, err := Parse(c.kind, c.d)
		got := fmt.Sprint(err)
		if err == nil {
			got = must(Decode(config.Encode())).Address(c.kind, "id")
		}
		if !strings.HasPrefix(got, c.want) || strings.Contains(fmt.Sprintf("%s %+v", got, config), credential) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
