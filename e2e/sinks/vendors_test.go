package sinks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestSplunkAndDatadogGetEachLineExactly(t *testing.T) {
	o, splunk, datadog := newOrg(t), receive(t, saying(`{"text":"Success","code":0}`)), receive(t, nil)
	Must(o.cli("\uFEFFthe-hec-token\r\n", "sink", "add", "splunk", "splunk", "--url", splunk.URL, "--index", "audit", "--from-start"))
	o.add("datadog", "datadog", &hutch.SinkDestination{Url: datadog.URL, Credential: "the-api-key"})
	o.record(1100, 10, "intent", "test.many")
	o.record(1, 10, "event", "test.event")
	lines := o.catchUp("splunk", "datadog")

	got := map[string][]string{}
	for _, req := range splunk.all() {
		Equal(t, "Splunk's request", req.uri+" "+req.header.Get("Authorization"), "/services/collector/event Splunk the-hec-token")
		for decoder := json.NewDecoder(bytes.NewReader(req.body)); decoder.More(); {
			var e struct {
				Time                             float64
				Source, SourceType, Index, Event string
			}
			decoder.DisallowUnknownFields()
			OK(t, decoder.Decode(&e))
			if got[e.SourceType] = append(got[e.SourceType], e.Event); e.Index != "audit" || req.at.Unix()-int64(e.Time) > 600 {
				t.Fatalf("got %+v", e)
			}
		}
	}
	for _, req := range datadog.all() {
		logs := parse[[]struct{ Message string }](req.body)
		Equal(t, "Datadog's request", []any{req.uri, req.header.Get("DD-API-KEY"), len(logs) <= 1000}, []any{"/api/v2/logs", "the-api-key", true})
		for _, l := range logs {
			stream, text, _ := strings.Cut(l.Message, " ")
			got[stream] = append(got[stream], text)
		}
	}
	startsWith(t, "Splunk", got["hutch:audit"], lines)
	startsWith(t, "Datadog", got["audit"], lines)
	Equal(t, "events", []any{len(got["events"]), parse[event]([]byte(got["events"][0])).Type, got["hutch:events"]}, []any{1, "dev.hutch.test.event", got["events"]})

	// The stored token goes to no other address.
	other := receive(t, saying(`{"code":0}`))
	Contains(t, Refused(t, Err(o.UpdateSink(t.Context(), "splunk", hutch.SinkChange{Destination: &hutch.SinkDestination{Url: other.URL}})), "invalid_argument").Message, "credential is missing")
	Must(o.cli("another-token", "sink", "set", "splunk", "--url", other.URL))
	lines = o.catchUp("splunk")
	Contains(t, strings.Join(lines, ""), `"destination":"`+strings.TrimPrefix(other.URL, "https://"))
	Equal(t, "the token", other.all()[0].header.Get("Authorization"), "Splunk another-token")
	for _, hidden := range []string{"the-hec-token", "the-api-key", "another-token"} {
		if strings.Contains(strings.Join(lines, "")+fmt.Sprint(Must(o.Sinks(t.Context()))), hidden) {
			t.Errorf("%s can be read", hidden)
		}
	}
}

func TestABucketHoldsAChainThatVerifies(t *testing.T) {
	// Before it waits its turn, as the server is slow to start.
	OnOneRuntime(t)
	endpoint, _ := StartS3(t, 8310)
	o, direct := newOrg(t), &http.Transport{DisableKeepAlives: true}
	bucket := s3.New(s3.Options{
		BaseEndpoint: new(endpoint), UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""), HTTPClient: &http.Client{Transport: direct},
	})
	Eventually(t, "S3 answers", func() bool {
		return Err(bucket.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("logs")})) == nil
	})
	Eventually(t, "S3 takes objects", func() bool {
		return Err(bucket.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("logs"), Key: new("probe"), Body: strings.NewReader(strings.Repeat("x", 100_000))})) == nil
	})

	// The front has the TLS. It loses the answer to the first object that is stored.
	var lost atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(endpoint)))
	proxy.Transport, proxy.ErrorLog, proxy.ModifyResponse = direct, log.New(io.Discard, "", 0), func(res *http.Response) error {
		if res.StatusCode == http.StatusOK && !lost.Swap(true) {
			o.record(20, 10, "intent", "test.meanwhile")
			o.chain()
			return io.ErrUnexpectedEOF
		}
		return nil
	}
	front := httptest.NewTLSServer(proxy)
	t.Cleanup(front.Close)
	add := []string{"sink", "add", "s3", "s3", "--url", front.URL, "--bucket", "logs", "--prefix", "hutch", "--access-key-id", "key", "--from-start"}
	Must(o.cli("wrong", add...))
	Contains(t, Refused(t, Err(o.TestSink(t.Context(), "s3")), "sink_failed").Message, "403: SignatureDoesNotMatch")
	OK(t, o.DeleteSink(t.Context(), "s3"))
	Must(o.cli("secret\n", add...))
	folder, _, _ := strings.Cut(strings.TrimPrefix(o.sink("s3").Address, "s3://logs/"), " ")

	// read joins a folder's objects in the order of their names.
	read := func(name string) (text string) {
		for _, object := range Must(bucket.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("logs"), Prefix: new(folder + name + "/")})).Contents {
			text += Page(&http.Response{Body: Must(bucket.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("logs"), Key: object.Key})).Body}, nil)
		}
		return text
	}
	arrives := func(name, text string) {
		Eventually(t, "the bucket has "+text, func() bool {
			o.hurry()
			return strings.Contains(read(name), text)
		})
	}
	o.record(1, 10, "event", "test.event")
	arrives("audit", "test.meanwhile")
	Contains(t, o.log("s3"), "failed audit 1-", "it answered 502")
	Must(o.ReplaySink(t.Context(), "s3", 3))
	o.record(1, 10, "intent", "test.last")
	dir := t.TempDir()
	kept := filepath.Join(dir, "checkpoint")
	OK(t, os.WriteFile(kept, []byte(Must(o.cli("", "audit", "checkpoint"))), 0o600))
	arrives("audit", parse[struct{ Hash string }](Must(os.ReadFile(kept))).Hash)
	Must(o.TestSink(t.Context(), "s3"))

	held, replayed := read("audit"), strings.Split(strings.TrimSpace(read("replay-1/audit")), "\n")
	lines := o.chain()
	startsWith(t, "the chain", lines, strings.Split(strings.TrimSpace(held), "\n"))
	startsWith(t, "the replay", lines[2:], replayed)
	Equal(t, "the event", parse[event]([]byte(read("events"))).Type, "dev.hutch.test.event")
	Equal(t, "the test", parse[event]([]byte(read("test"))).Type, "dev.hutch.sink.test")
	file := filepath.Join(dir, "held.jsonl")
	OK(t, os.WriteFile(file, []byte(held), 0o600))
	OK(t, Err(o.cli("", "audit", "verify", "--partial", "--checkpoint", kept, file)))
	OK(t, os.WriteFile(file, []byte(strings.Join(slices.Delete(strings.SplitAfter(held, "\n"), 3, 4), "")), 0o600))
	Contains(t, fmt.Sprint(Err(o.cli("", "audit", "verify", file))), "record 4 is missing")
}
