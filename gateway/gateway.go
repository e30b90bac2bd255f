// Package gateway is the API's door: it authenticates a request, and turns it into a control plane call.
package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/secret"
)

// RequestIDHeader carries a request's id on every response.
const RequestIDHeader = "Hutch-Request-Id"

// AgentHeader has a personal token act as an agent, whatever its value.
const AgentHeader = "Hutch-Agent"

type gateway struct {
	plane  *controlplane.Plane
	log    *slog.Logger
	errors *connect.ErrorWriter
}

// Mount adds the API's routes to router.
func Mount(router chi.Router, plane *controlplane.Plane, log *slog.Logger) {
	g := &gateway{plane, log, connect.NewErrorWriter()}
	router.Group(func(r chi.Router) {
		r.Use(g.authenticate)
		g.mountRPC(r)
		g.mountContent(r)
		g.mountStreams(r)
		mounter{g, r}.mountOrg()
		mounter{g, r}.mountIdentity()
		mounter{g, r}.mountBuilds()
		mounter{g, r}.mountPreviews()
		mounter{g, r}.mountUsage()
		mounter{g, r}.mountBilling()
		mounter{g, r}.mountJoining()
	})
	g.mountTools(router)
	mounter{g, router.With(g.anonymous)}.mountLogin()
	router.Post(StripeWebhook, g.hearStripe)
	router.Post(joining.Route, g.join)
	g.mountManual(router.With(g.anonymous))
	for _, prefix := range []string{"/v1/*", "/hutch.v1.{service}/*"} {
		router.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) {
			if !preflight(w, r) {
				g.refuse(w, r, fault.New(fault.RouteNotFound, "there is no %s %.200s", r.Method, r.URL.Path))
			}
		})
	}
}

// Health answers 200 while the replica can reach its database.
func Health(plane *controlplane.Plane, log *slog.Logger) http.HandlerFunc {
	g := &gateway{plane, log, connect.NewErrorWriter()}
	return func(w http.ResponseWriter, r *http.Request) {
		if err := plane.Ping(r.Context()); err != nil {
			g.refuse(w, r, err)
		}
	}
}

type actorKey struct{}

func actor(ctx context.Context) controlplane.Actor {
	who, _ := ctx.Value(actorKey{}).(controlplane.Actor)
	return who
}

// authenticate comes before any of the body is read. It takes no cookie, so no page can make a visitor call the API.
func (g *gateway) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, id := withRequestID(g.plane.WithClient(withFirstTry(r.Context(), r), r))
		w.Header().Set(RequestIDHeader, id)
		allowBrowsers(w, r)
		scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			credential = ""
		}
		who, direct := ctx.Value(directKey{}).(controlplane.Actor)
		var err error
		if !direct {
			who, err = g.plane.Authenticate(ctx, secret.New(strings.TrimSpace(credential)), controlplane.KindKey, controlplane.KindToken, controlplane.KindSandboxToken)
		}
		if r.Header.Get(AgentHeader) != "" {
			who = who.AsAgent()
		}
		r = r.WithContext(context.WithValue(ctx, actorKey{}, who))
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			g.refuse(w, r, g.plane.CountFailure(ctx, err))
			return
		}
		next.ServeHTTP(w, r)
	})
}
