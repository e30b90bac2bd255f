package observe

import (
	"net/http"

	"github.com/go-chi/chi/v5"
)

// Preview is the route of every request to a preview.
const Preview = "preview"

// Name gives a request its route, which must be a constant. It does nothing for one that is made within another.
func Name(w http.ResponseWriter, route string) {
	if e, ok := w.(*exchange); ok {
		e.route = route
	}
}

// Routes is a middleware of chi's that names each request by the pattern that it has matched, after prefix.
func Routes(prefix string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if pattern := chi.RouteContext(r.Context()).RoutePattern(); pattern != "" {
					Name(w, methodOf(r)+" "+prefix+pattern)
				}
			}()
			next.ServeHTTP(w, r)
		})
	}
}

func methodOf(r *http.Request) string {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return r.Method
	}
	return "_OTHER"
}
