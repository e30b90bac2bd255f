package httpserve

import (
	"context"
	"net/http"
	"time"
)

// grace is how long a Stream gets to finish, and every request where no Shutdown says otherwise.
const grace = 2 * time.Second

// Shutdown is how servers stop once they are told to.
type Shutdown struct {
	// Delay is how long they go on taking requests, while a balancer learns that they are leaving.
	Delay time.Duration
	// Timeout is how long the requests under way then get.
	Timeout time.Duration
	// Hurried cuts both short when it ends.
	Hurried context.Context

	told context.Context
}

type (
	shutdownKey struct{}
	streamsKey  struct{}
	streamKey   struct{}
)

// After returns the context to serve under, which ends Delay after told does.
func (s Shutdown) After(told context.Context) (_ context.Context, release func()) {
	s.told = told
	ctx, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(told), shutdownKey{}, s))
	forget := context.AfterFunc(told, func() {
		select {
		case <-time.After(s.Delay):
		case <-s.Hurried.Done():
		case <-ctx.Done():
		}
		cancel()
	})
	return ctx, func() {
		forget()
		cancel()
	}
}

func shutdownOf(ctx context.Context) Shutdown {
	if s, ok := ctx.Value(shutdownKey{}).(Shutdown); ok {
		return s
	}
	return Shutdown{Timeout: grace, Hurried: context.Background(), told: ctx}
}

// Patience is called once ctx, which is After's, has ended. It returns a context that ends with the Timeout.
func Patience(ctx context.Context) (context.Context, func()) {
	s := shutdownOf(ctx)
	return context.WithTimeout(s.Hurried, s.Timeout)
}

// Stream serves requests that may never finish, and that their clients take up again elsewhere. At a shutdown they are broken off
// early, as if the server had died: an error in their answer would be final.
func Stream(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		streams, ok := r.Context().Value(streamsKey{}).(context.Context)
		if !ok {
			next.ServeHTTP(w, r)
			return
		}
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), streamKey{}, true))
		defer cancel()
		cut := make(chan bool, 1)
		spare := context.AfterFunc(streams, func() {
			// A request that is made within another has no connection, and lasts as long as that one.
			has := http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) == nil
			if has {
				cancel()
			}
			cut <- has
		})
		defer func() {
			if !spare() && <-cut {
				panic(http.ErrAbortHandler)
			}
		}()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// InStream reports whether ctx is that of a Stream's request.
func InStream(ctx context.Context) bool { return ctx.Value(streamKey{}) != nil }

// StreamHeader tells a server that a call is made for a Stream, and so is one too.
const StreamHeader = "Hutch-Stream"
