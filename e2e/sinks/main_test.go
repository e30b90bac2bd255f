// Package sinks tests what Hutch sends to an org's sinks. It runs in package world's namespace, which has no route out.
package sinks

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane/mail/mailtest"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	outside *world.World
	dev     *inproc.Dev
	// database is dev's, as its owner.
	database *pgxpool.Pool
	mailbox  *mailtest.Server
	// flags make a Hutch trust the receivers.
	flags []string
)

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if outside, err = world.Start(); err != nil {
			return nil, err
		}
		// Every server of httptest's has this certificate.
		holder, file := httptest.NewTLSServer(nil), filepath.Join(outside.Dir, "receivers.pem")
		holder.Close()
		Must(0, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: holder.Certificate().Raw}), 0o644))
		Must(0, os.Setenv("HUTCH_SMTP_PASSWORD", mailtest.Password))
		flags, mailbox = append(outside.Flags(), "--extra-ca", file), Must(mailtest.Start(&tls.Config{Certificates: holder.TLS.Certificates}, false))
		if dev, err = inproc.Start(slices.Concat(flags, []string{"--smtp", "smtp://" + mailtest.User + "@" + mailbox.Address, "--mail-from", "hutch@example.com"})...); err != nil {
			return nil, errors.Join(err, outside.Close())
		}
		database = Must(pgxpool.New(context.Background(), postgres.URL(filepath.Join(string(dev.DataDir), "postgres"))))
		return func() error {
			defer mailbox.Close()
			database.Close()
			return errors.Join(dev.Stop(), outside.Close())
		}, nil
	})
}

// org is one test's own.
type org struct {
	*hutch.Client
	t                     *testing.T
	database              *pgxpool.Pool
	id, url, email, token string
	agent                 *hutch.Client
	browser               *http.Client
}

func signUp(t *testing.T, url string, database *pgxpool.Pool) *org {
	o := &org{t: t, url: url, database: database, email: strings.ToLower(rand.Text()) + "@example.com"}
	var key string
	key, o.token, o.browser = SignUp(t, url, o.email, "", mailbox)
	o.Client, o.agent = Client(t, url, o.token), Client(t, url, key)
	o.id = Must(o.WhoAmI(t.Context())).OrgId
	return o
}

// newOrg returns one that may reach the receivers.
func newOrg(t *testing.T) *org {
	OnOneRuntime(t)
	t.Parallel()
	o := signUp(t, dev.URL, database)
	o.grant()
	t.Cleanup(func() { Must(database.Exec(context.Background(), `DELETE FROM sinks WHERE org_id = $1`, o.id)) })
	return o
}

// sql runs a statement whose $1 is the org.
func (o *org) sql(statement string, args ...any) {
	o.t.Helper()
	OK(o.t, Err(o.database.Exec(o.t.Context(), statement, append([]any{o.id}, args...)...)))
}

func (o *org) grant() { o.sql(`INSERT INTO private_grants VALUES ($1, '', '127.0.0.1/32')`) }

// hurry ends the wait of the org's sinks.
func (o *org) hurry() { o.sql(`UPDATE sinks SET due_at = now() WHERE org_id = $1 AND due_at > now()`) }

// record queues so many records, each with a text of that size.
func (o *org) record(count, size int, kind, action string) {
	o.sql(`SELECT record_system($1, 'default', $2, '', $3, json_build_object('text', repeat('x', $4))) FROM generate_series(1, $5)`, action, kind, size, count)
}

// chain returns the org's lines, once all that it has done so far is among them.
func (o *org) chain() (lines []string) {
	o.t.Helper()
	Eventually(o.t, "the records are sealed", func() (sealed bool) {
		OK(o.t, o.database.QueryRow(o.t.Context(), `SELECT NOT EXISTS (SELECT FROM records WHERE org_id = $1), array_agg(line ORDER BY seq) FROM audit_chain WHERE org_id = $1`,
			o.id).Scan(&sealed, &lines))
		return sealed
	})
	return lines
}

// await waits for a condition on a sink's row, which unlike a call adds no record.
func (o *org) await(name, condition string) {
	o.t.Helper()
	Eventually(o.t, name+" has "+condition, func() (holds bool) {
		OK(o.t, o.database.QueryRow(o.t.Context(), `SELECT `+condition+` FROM sinks WHERE org_id = $1 AND name = $2`, o.id, name).Scan(&holds))
		return holds
	})
}

// catchUp returns the chain's lines, once the sinks have dealt with all of those.
func (o *org) catchUp(names ...string) []string {
	o.t.Helper()
	lines := o.chain()
	for _, name := range names {
		o.await(name, fmt.Sprint("cursor >= ", seqOf(lines[len(lines)-1])))
	}
	return lines
}

func (o *org) add(name, kind string, d *hutch.SinkDestination, streams ...string) *hutch.Sink {
	o.t.Helper()
	s, err := o.CreateSink(o.t.Context(), name, hutch.SinkOptions{Kind: kind, Destination: d, Streams: streams, FromStart: true})
	OK(o.t, err)
	return s
}

func (o *org) sink(name string) *hutch.Sink {
	all := Must(o.Sinks(o.t.Context()))
	return all[slices.IndexFunc(all, func(s *hutch.Sink) bool { return s.Name == name })]
}

// log returns a sink's attempts, one on each line.
func (o *org) log(name string) (text string) {
	for _, d := range Must(o.SinkDeliveries(o.t.Context(), name)) {
		text += fmt.Sprintf("%s %s %d-%d %s\n", d.State, d.Content, d.FirstSeq, d.LastSeq, d.Detail)
	}
	return text
}

// cli returns what a command prints: on stdout, or with an error on stderr too.
func (o *org) cli(stdin string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env, cmd.Stdin = []string{"HUTCH_URL=" + o.url, "HUTCH_TOKEN=" + o.token, "HUTCH_API_KEY=" + dev.Key}, strings.NewReader(stdin)
	out, err := cmd.Output()
	if e, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s%s", e, out, e.Stderr)
	}
	return string(out), err
}

func seqOf(line string) int64 { return parse[struct{ Seq int64 }]([]byte(line)).Seq }

func parse[T any](data []byte) (value T) {
	Must(0, json.Unmarshal(data, &value))
	return value
}

// request is one that a receiver got, and what it answered.
type request struct {
	at     time.Time
	uri    string
	header http.Header
	body   []byte
	status int
}

// event is a CloudEvent of any of Hutch's types.
type event struct {
	SpecVersion, ID, Source, Type, Subject, DataContentType, Sequence, ConsoleURL string
	Time                                                                          time.Time
	Data                                                                          struct {
		Lines                []string
		Seq                  int64
		Action, Rule, SHA256 string
		FirstSeq             int64 `json:"first_seq"`
		LastSeq              int64 `json:"last_seq"`
	}
}

type receiver struct {
	URL string

	mu       sync.Mutex
	requests []request
}

// receive starts an HTTPS server. Answer returns the status, and may write more itself.
func receive(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, body []byte) int) *receiver {
	r := &receiver{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		got := request{at: time.Now(), uri: req.RequestURI, header: req.Header, status: http.StatusNoContent}
		var err error
		if got.body, err = io.ReadAll(req.Body); err != nil {
			return
		}
		reply := httptest.NewRecorder()
		if answer != nil {
			got.status = answer(reply, req, got.body)
		}
		r.mu.Lock()
		r.requests = append(r.requests, got)
		r.mu.Unlock()
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(got.status)
		_, _ = w.Write(reply.Body.Bytes())
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.URL = server.URL
	return r
}

// saying answers 200 with a text.
func saying(text string) func(http.ResponseWriter, *http.Request, []byte) int {
	return func(w http.ResponseWriter, _ *http.Request, _ []byte) int {
		_, _ = io.WriteString(w, text)
		return http.StatusOK
	}
}

func (r *receiver) all() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// text is all that it got.
func (r *receiver) text() string {
	var all bytes.Buffer
	for _, req := range r.all() {
		all.Write(req.body)
	}
	return all.String()
}

// events returns those of a type that a webhook has accepted.
func (r *receiver) events(types string) (events []event) {
	for _, req := range r.all() {
		if e := parse[event](req.body); req.status/100 == 2 && strings.HasPrefix(e.Type, "dev.hutch."+types) {
			events = append(events, e)
		}
	}
	return events
}

func (r *receiver) lines() (lines []string) {
	for _, e := range r.events("audit.records") {
		lines = append(lines, e.Data.Lines...)
	}
	return lines
}

// startsWith allows for the records, such as checkpoints, that have come since want was read.
func startsWith(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range want {
		if i == len(got) {
			t.Fatalf("%s has %d lines of %d", what, len(got), len(want))
		} else if got[i] != want[i] {
			t.Fatalf("%s: line %d is %.300s, not %.300s", what, i+1, got[i], want[i])
		}
	}
}
