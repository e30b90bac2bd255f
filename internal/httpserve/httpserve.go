// Package httpserve serves HTTP with Hutch's bounds, and stops cleanly.
package httpserve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// grace is how long requests get to finish at shutdown. Streams never would, and their clients can resume.
const grace = 2 * time.Second

// Serve serves until ctx ends, and returns once every handler has.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	var handlers sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handlers.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handlers.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // For gRPC clients.

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = server.Shutdown(waiting)
	_ = server.Close()
	handlers.Lock()
	return err
}
