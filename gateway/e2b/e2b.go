// Package e2b is the door for E2B's clients. It translates their protocol into control plane calls, and decides nothing.
//
// The clients know two servers: the API, which takes a key, and each sandbox, which takes the tokens that the API gives.
package e2b

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/observe"
)

// The ports at which clients look for a sandbox's agent and its interpreter. Nothing listens on them inside.
const agentPort, interpreterPort = "49983", "49999"

type door struct {
	plane *controlplane.Plane
	log   *slog.Logger
}

// Mount adds the routes that the variables of e2benv lead to.
func Mount(router chi.Router, plane *controlplane.Plane, log *slog.Logger) {
	d := &door{plane, log}
	router.Mount(e2benv.SandboxPath, d.sandboxRoutes())
	router.Mount(e2benv.APIPath, d.apiRoutes())
	d.mountSignedURLs(router)
}

// Before serves the hosts that clients derive from E2B_DOMAIN, which is the previews' domain, and leaves all others to next.
func Before(plane *controlplane.Plane, log *slog.Logger, next http.Handler) http.Handler {
	d := &door{plane, log}
	api, sandbox := d.apiRoutes(), d.sandboxRoutes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		label, ok := plane.PreviewDomain().Label(r.Host)
		switch port, id, _ := strings.Cut(label, "-"); {
		case ok && label == "api":
			api.ServeHTTP(w, r)
		case ok && id != "" && (port == agentPort || port == interpreterPort):
			r.Header.Set(sandboxHeader, id)
			sandbox.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (d *door) apiRoutes() chi.Router {
	r := d.newRouter()
	d.mountSandboxes(r)
	d.mountNetwork(r)
	d.mountSecrets(r)
	d.mountTemplates(r)
	d.mountVolumes(r)
	return r
}

func (d *door) sandboxRoutes() chi.Router {
	r := d.newRouter()
	r.Use(d.onlyOwnPorts)
	r.Get("/health", d.inSandbox(health))
	d.mountProcesses(r)
	d.mountFiles(r)
	d.mountInterpreter(r)
	return r
}

func (d *door) newRouter() chi.Router {
	r := chi.NewRouter()
	r.Use(observe.Routes("/e2b"), allowBrowsers)
	missing := d.handle(anyone, func(c *call) error {
		return fault.New(fault.RouteNotFound, "there is no %s %.200s", c.r.Method, c.r.URL.Path).
			Because("Hutch serves the calls that E2B's SDKs make.").Remedy("See docs/e2b.md.")
	})
	r.NotFound(missing)
	r.MethodNotAllowed(missing)
	return r
}

// allowBrowsers is safe for any origin, as no route takes a cookie.
func allowBrowsers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h := w.Header(); r.Header.Get("Origin") != "" {
			h.Set("Access-Control-Allow-Origin", "*")
			h.Set("Access-Control-Expose-Headers", "*")
			if r.Method == http.MethodOptions {
				h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
				h.Set("Access-Control-Allow-Headers", "Authorization, *")
				h.Set("Access-Control-Max-Age", "7200")
				w.WriteHeader(http.StatusNoContent)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
