package httpserve

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

// leaving is a server whose /call and /stream answer "begun", and "ended" once finish is closed.
type leaving struct {
	url            string
	tell, hurry    func()
	finish, exited chan struct{}
}

func newLeaving(t *testing.T, delay time.Duration) *leaving {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	told, tell := context.WithCancel(context.Background())
	hurried, hurry := context.WithCancel(context.Background())
	l := &leaving{"http://" + listener.Addr().String(), tell, hurry, make(chan struct{}), make(chan struct{})}
	slow := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "begun")
		w.(http.Flusher).Flush()
		select {
		case <-l.finish:
			fmt.Fprint(w, " ended")
		case <-r.Context().Done():
			fmt.Fprint(w, " an error that a client would take for final")
		}
	})
	mux := http.NewServeMux()
	mux.Handle("/call", slow)
	mux.Handle("/stream", Stream(slow))
	ctx, release := Shutdown{Delay: delay, Timeout: time.Hour, Hurried: hurried}.After(told)
	go func() {
		defer close(l.exited)
		defer release()
		_ = Serve(ctx, listener, mux, slog.Default())
	}()
	t.Cleanup(func() { tell(); hurry(); <-l.exited })
	return l
}

func TestAShutdownCutsStreamsAndWaitsForCalls(t *testing.T) {
	for name, set := range map[string]func(*http.Protocols, bool){"HTTP/1.1": (*http.Protocols).SetHTTP1, "HTTP/2": (*http.Protocols).SetUnencryptedHTTP2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, transport := newLeaving(t, 0), &http.Transport{Protocols: new(http.Protocols)}
			set(transport.Protocols, true)
			client := &http.Client{Transport: transport}
			call, stream := must(client.Get(l.url+"/call")), must(client.Get(l.url+"/stream"))
			l.tell()
			if got, err := io.ReadAll(stream.Body); string(got) != "begun" || err == nil {
				t.Errorf("the stream gave %q, %v", got, err)
			}
			close(l.finish)
			if got, err := io.ReadAll(call.Body); string(got) != "begun ended" || err != nil {
				t.Errorf("the call gave %q, %v", got, err)
			}
			<-l.exited
		})
	}
}

func TestDuringTheDelayNoConnectionIsKept(t *testing.T) {
	l := newLeaving(t, time.Hour)
	closes := func() bool {
		res := must(http.Get(l.url))
		res.Body.Close()
		return res.Close
	}
	before := closes()
	if l.tell(); before || !closes() {
		t.Error("connections are closed before it, or kept during it")
	}
	call := must(http.Get(l.url + "/call"))
	l.hurry()
	if got, _ := io.ReadAll(call.Body); string(got) == "begun ended" {
		t.Error("the call has finished by itself")
	}
	<-l.exited
}
