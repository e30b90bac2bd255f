package sinks

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestReplicasTakeTurnsAndSurviveEachOther(t *testing.T) {
	OnOneRuntime(t)
	t.Parallel()
	// A database of its own, or dev would be a replica too.
	Must(database.Exec(t.Context(), `CREATE DATABASE replicas`))
	dir, address := t.TempDir(), postgres.URL(filepath.Join(string(dev.DataDir), "postgres"))+"&dbname=replicas"
	serve := func() (*Process, string) {
		listen := FreeAddress()
		p := Must(Start(testhost.Bin(), filepath.Join(dir, listen), []string{"HUTCH_DATABASE_URL=" + address},
			append([]string{"serve", "--keys", filepath.Join(string(dev.DataDir), "keys.json"), "--listen", listen}, flags...)...))
		t.Cleanup(p.Kill)
		OK(t, p.AwaitOutput("running at"))
		return p, "http://" + listen
	}
	first, url := serve()
	pool := Must(pgxpool.New(t.Context(), address))
	t.Cleanup(pool.Close)
	o := signUp(t, url, pool)
	o.grant()
	Contains(t, Refused(t, Err(o.CreateSink(t.Context(), "mail", hutch.SinkOptions{Kind: "email"})), "sink_failed").Text(), "no mail server", "--smtp")

	// Each value that is put in holds keeps one answer back, until it is closed.
	holds, held := make(chan chan struct{}, 1), make(chan []byte, 1)
	var open, overlaps atomic.Int32
	r := receive(t, func(_ http.ResponseWriter, req *http.Request, body []byte) int {
		select {
		case hold := <-holds:
			held <- body
			select {
			case <-hold:
			case <-req.Context().Done():
			}
			return http.StatusOK
		default:
		}
		defer open.Add(-1)
		overlaps.Add(open.Add(1) - 1)
		return http.StatusOK
	})
	holdNext := func() (release func()) {
		hold := make(chan struct{})
		holds <- hold
		return func() { close(hold) }
	}
	lapse := func() { o.sql(`UPDATE sinks SET leased_until = now() WHERE org_id = $1`) }

	// The first replica dies with a message on its way. The second waits for the lease, and sends the same.
	holdNext()
	o.add("hook", "webhook", &hutch.SinkDestination{Url: r.URL})
	unanswered := <-held
	second, _ := serve()
	o.record(40, 10, "event", "test.event")
	o.chain()
	first.Kill()
	o.await("hook", "lease = 1 AND cursor = 0 AND leased_until > now()")
	Eventually(t, "the receiver has seen it go", func() bool { return len(r.all()) == 1 })
	lapse()
	o.catchUp("hook")
	Equal(t, "the message that is sent again", string(r.all()[1].body), string(unanswered))

	// The second freezes past its lease, and a third goes on. Its late answer must not wind the cursor back.
	release := holdNext()
	o.record(1, 10, "event", "test.event")
	<-held
	OK(t, Must(os.FindProcess(second.PID())).Signal(syscall.SIGSTOP))
	third, _ := serve()
	o.record(40, 10, "event", "test.event")
	lapse()
	o.catchUp("hook")
	release()
	OK(t, Must(os.FindProcess(second.PID())).Signal(syscall.SIGCONT))

	// Both now race for the rest.
	var lines []string
	for range 3 {
		o.record(15, 10, "event", "test.event")
		lines = o.catchUp("hook")
	}
	OK(t, second.Stop())
	OK(t, third.Stop())
	seen, once := map[string]int{}, []string{}
	for _, e := range r.events("") {
		if seen[e.ID]++; seen[e.ID] == 1 {
			once = append(once, e.Data.Lines...)
		}
	}
	Equal(t, "messages that came twice, and requests at once", fmt.Sprint(len(r.all())-len(seen), overlaps.Load()), "2 0")
	startsWith(t, "the webhook", once, lines)
	Equal(t, "events", len(r.events("test.event")), 126)
}
