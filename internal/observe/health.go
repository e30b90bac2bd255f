package observe

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"hutch.dev/hutch/internal/metrics"
)

// Part is a replica or a node.
type Part interface {
	// Unready says why it should get no requests. Strangers may read that.
	Unready(context.Context) []string
	// Measure adds its figures to a scrape.
	Measure(metrics.Sheet)
}

// Health is a process's.
type Health struct {
	// Stopping reports whether it has been told to.
	Stopping func() bool

	mu      sync.Mutex
	parts   []Part
	started bool
}

// Add has a part count from now on.
func (h *Health) Add(part Part) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.parts = append(h.parts, part)
}

// Started means that every part has been added, and serves.
func (h *Health) Started() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = true
}

func (h *Health) state() ([]Part, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.parts), h.started
}

func (h *Health) unready(ctx context.Context) (reasons []string) {
	parts, started := h.state()
	if h.Stopping() {
		return []string{"stopping: it has been told to shut down"}
	} else if !started {
		return []string{"starting: it serves nothing yet"}
	}
	for _, part := range parts {
		reasons = append(reasons, part.Unready(ctx)...)
	}
	return reasons
}

// Ready answers 200, or 503 with a line for each reason.
func (h *Health) Ready(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	reasons := h.unready(r.Context())
	if len(reasons) == 0 {
		fmt.Fprintln(w, "ready")
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprintln(w, strings.Join(reasons, "\n"))
}

// Handler serves /metrics, /readyz, and /healthz, which depends on nothing outside the process. Own adds the process's figures.
func (h *Health) Handler(own func(metrics.Sheet)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", h.Ready)
	mux.Handle("GET /metrics", metrics.Handler(func(s metrics.Sheet) {
		own(s)
		var parts sync.WaitGroup // Each may wait for the database.
		parts.Go(func() { s.Flag("ready", "Whether /readyz answers 200.", len(h.unready(context.Background())) == 0) })
		added, _ := h.state()
		for _, part := range added {
			parts.Go(func() { part.Measure(s) })
		}
		parts.Wait()
	}))
	return mux
}
