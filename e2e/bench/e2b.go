package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/e2benv"
	hutch "hutch.dev/hutch/sdk/go"
)

// e2b races each of E2B's clients on Hutch with the same client on a server that does nothing, and with the Go SDK.
func (b *bench) e2b(ctx context.Context, in *installation) (err error) {
	idle := httptest.NewServer(http.HandlerFunc(doNothing))
	defer idle.Close()
	env := in.Env("dev.env")
	clients := [][]string{{"Python", ".tools/e2b/newest/bin/python", "e2e/e2b/bench_worker.py"}, {"JavaScript", "node", "e2e/e2b/bench_worker.mjs"}}
	// These clients always run a command in a login shell, as `user`.
	contenders := []contender{func(ctx context.Context) (func() error, error) {
		sb, err := in.client.Create(ctx, hutch.Options{})
		if err != nil {
			return nil, err
		}
		return func() error { return sb.Terminate(ctx) }, harness.Err(sb.Exec(ctx, hutch.Command{Shell: command[0], User: "user"}))
	}}
	var created []string
	for _, client := range clients {
		for _, url := range []string{env["HUTCH_URL"], idle.URL} {
			variables := strings.Fields(e2benv.Lines(url, env["E2B_DOMAIN"], env["HUTCH_API_KEY"]))
			w, failure := startWorker(ctx, client[0], variables, client[1], client[2:]...)
			if failure != nil {
				return failure
			}
			defer func() { err = errors.Join(err, w.stop()) }()
			contenders = append(contenders, func(context.Context) (func() error, error) {
				id, err := w.do("create", command[0])
				if url != idle.URL {
					created = append(created, id)
				}
				return func() error { return harness.Err(w.do("end")) }, err
			})
		}
	}
	p := pace{20, *samples, 150 * time.Millisecond}
	results, err := race(ctx, p, contenders...)
	if err != nil {
		return err
	}
	for i, client := range clients {
		native, own, nothing := results[0], results[1+2*i], results[2+2*i]
		most := nothing.median()*3/2 + native.median()
		b.report("create, first command: E2B's "+client[0], own.String(), fmt.Sprintf("doing nothing %s, native %s", nothing, native),
			fmt.Sprintf("1.5 x the first plus the second: %s or less", most.Round(10*time.Microsecond)), own.median() <= most)
	}
	return in.checkPooled(ctx, created[p.warmUps*len(clients):], true)
}

// doNothing gives the least answer that a client accepts.
func doNothing(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch {
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	case strings.HasSuffix(r.URL.Path, "/Start"):
		w.Header().Set("Content-Type", "application/connect+json")
		for i, message := range []string{`{"event":{"start":{"pid":2}}}`, `{"event":{"end":{"exited":true}}}`, `{}`} {
			flag := []byte{0, 0, 2}[i]
			_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message))), message...))
		}
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, `{"sandboxID":"a","templateID":"base","clientID":"a","envdVersion":"0.6.13","envdAccessToken":"a"}`)
	}
}
