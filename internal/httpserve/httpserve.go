// Package httpserve serves HTTP with Hutch's bounds, and stops cleanly.
package httpserve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"hutch.dev/hutch/internal/limits"
)

// These end only a connection that has no request under way. Tests shorten them.
var headerPatience, idlePatience = 30 * time.Second, 2 * time.Minute

// Serve serves until ctx ends, and returns once every handler has.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := newServer(log)
	server.Protocols.SetUnencryptedHTTP2(true) // For gRPC clients.
	return run(ctx, server, listener, handler)
}

func newServer(log *slog.Logger) *http.Server {
	server := &http.Server{
		ReadHeaderTimeout: headerPatience, IdleTimeout: idlePatience, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: limits.StreamWindow, MaxReceiveBufferPerConnection: limits.ConnectionWindow},
	}
	server.Protocols.SetHTTP1(true)
	return server
}

func run(ctx context.Context, server *http.Server, listener net.Listener, handler http.Handler) error {
	var handlers sync.RWMutex
	told := shutdownOf(ctx).told
	streams, endStreams := context.WithCancel(context.Background())
	defer endStreams()
	server.BaseContext = func(net.Listener) context.Context {
		return context.WithValue(context.Background(), streamsKey{}, streams)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handlers.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer handlers.RUnlock()
		// So that no client has an idle connection to use just as it is closed.
		if told.Err() != nil && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	waiting, cancel := Patience(ctx)
	defer cancel()
	defer time.AfterFunc(grace, endStreams).Stop()
	_ = server.Shutdown(waiting)
	_ = server.Close()
	handlers.Lock()
	return err
}
