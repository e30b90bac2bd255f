// Package console is the browser's back end: sessions and forms. Each page is a few control plane calls.
package console

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/rpcerr"
	"hutch.dev/hutch/web"
)

// Config configures the console.
type Config struct {
	Plane *controlplane.Plane
	// PublicURL is where people reach Hutch. With https, the session's cookie is for https alone.
	PublicURL string
	Log       *slog.Logger
}

type console struct {
	Config
	origins http.CrossOriginProtection
}

// Mount adds the console's routes to router.
func Mount(router chi.Router, config Config) {
	c := &console{Config: config}
	router.Get("/static/{file}", web.ServeStatic)
	router.NotFound(c.page("Not found", func(v *visit) error {
		return fault.New(fault.RouteNotFound, "there is no such page").Remedy("Check the address.")
	}))

	// After a form's error, the browser's address is the form's.
	router.MethodNotAllowed(c.page("Not found", func(v *visit) error {
		return fault.New(fault.RouteNotFound, "this address is a form's, and has no page").Remedy("Go back to the console.")
	}))

	c.mountEntry(router)
	c.mountTeam(router)
	c.mountSandboxes(router)
	router.Get("/snapshots", c.page("Snapshots", c.signedIn(c.snapshots)))
	router.Post("/snapshots/delete", c.page("Snapshots", c.signedIn(c.deleteSnapshot)))
	router.Get("/workspaces", c.page("Workspaces", c.signedIn(c.workspaces)))
	router.Get("/workspaces/{name}", c.page("Workspace", c.signedIn(c.revisions)))
	router.Get("/workspaces/{name}/revisions/{revision}", c.page("Revision", c.signedIn(c.changes)))
	router.Post("/workspaces/restore", c.page("Workspace", c.signedIn(c.restoreRevision)))
	router.Post("/workspaces/delete", c.page("Workspace", c.signedIn(c.deleteWorkspace)))
	router.Get("/volumes", c.page("Volumes", c.signedIn(c.volumes)))
	router.Post("/volumes", c.page("Volumes", c.signedIn(c.createVolume)))
	router.Post("/volumes/delete", c.page("Volumes", c.signedIn(c.deleteVolume)))
	router.Get("/templates", c.page("Templates", c.signedIn(c.templates)))
	router.Post("/templates", c.page("Templates", c.signedIn(c.buildTemplate)))
	router.Post("/templates/delete", c.page("Templates", c.signedIn(c.deleteTemplate)))
	router.Get("/templates/builds", c.page("Templates", c.signedIn(c.builds)))
	router.Get("/templates/builds/{build}", c.page("Build", c.signedIn(c.build)))
	router.Post("/templates/builds/{build}/cancel", c.page("Build", c.signedIn(c.cancelBuild)))
	router.Get("/network", c.page("Network", c.signedIn(c.network)))
	router.Post("/network", c.page("Network", c.signedIn(c.setNetworkPolicy)))
	c.mountPreviewSettings(router)
	router.Get("/secrets", c.page("Secrets", c.signedIn(c.secrets)))
	router.Post("/secrets", c.page("Secrets", c.signedIn(c.putSecret)))
	router.Post("/secrets/delete", c.page("Secrets", c.signedIn(c.deleteSecret)))
	router.Post("/secrets/connect", c.page("Secrets", c.signedIn(c.connectSecret)))
	router.Post("/secrets/disconnect", c.page("Secrets", c.signedIn(c.disconnectSecret)))
	router.Get(controlplane.OAuthCallback, c.page("Secrets", c.signedIn(c.finishConnecting)))
	router.Get("/placement", c.page("Placement", c.signedIn(c.placement)))
	router.Post("/placement", c.page("Placement", c.signedIn(c.setMinTier)))
	router.Get("/policy", c.page("Policy", c.signedIn(c.policy)))
	router.Post("/policy", c.page("Policy", c.signedIn(c.submitPolicy)))
	router.Post("/policy/suggest", c.page("Policy", c.signedIn(c.suggestPolicy)))
	router.Get("/approvals", c.page("Approvals", c.signedIn(c.approvals)))
	router.Get("/approvals/count", c.page("Approvals", c.signedIn(c.pendingCount)))
	router.Get("/approvals/{id}", c.page("Request for approval", c.signedIn(c.approval)))
	router.Post("/approvals/{id}", c.page("Request for approval", c.signedIn(c.decide)))
	router.Get(controlplane.PreviewEntry, c.page("Open a preview", c.asPerson(c.enterPreview)))
	router.Post(controlplane.PreviewEntry, c.page("Open a preview", c.asPerson(c.enterPreview)))
	c.mountOperator(router)
	c.mountNodes(router)
	c.mountJoining(router)
	c.mountAudit(router)
	c.mountSink(router)
	c.mountSuspension(router)
	c.mountUsage(router)
	c.mountQuota(router)
	c.mountBilling(router)
}

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Content-Type-Options": "nosniff",
	// Keeps the set-up link's token from other sites, while forms still send their Origin.
	"Referrer-Policy": "same-origin",
	"Cache-Control":   "no-store",
}

// maxForm has room for the most rules, escaped.
const maxForm = limits.MiB

// page wraps a handler with what every page needs, and shows the error that it returns.
func (c *console) page(title string, handle func(*visit) error) http.HandlerFunc {
	return c.stream(title, func(v *visit) error {
		v.Body, v.Form, v.PostForm = http.MaxBytesReader(v.w, v.Body, maxForm), nil, nil
		if err := v.ParseForm(); err != nil {
			return fault.New(fault.InvalidArgument, "the form can't be read: %v", err)
		}
		if v.Method == http.MethodPost {
			v.frame.Posted, v.frame.PostedTo = v.PostForm, v.URL.Path
		}
		return handle(v)
	})
}

// stream is page for uploads and WebSockets. The body is the handler's to read and to bound, and FormValue sees only the query.
func (c *console) stream(title string, handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, id := controlplane.WithRequestID(c.Plane.WithClient(r.Context(), r))
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		w.Header().Set("Hutch-Request-Id", id)
		v := &visit{Request: r.WithContext(ctx), w: w, console: c, frame: web.Frame{Title: title, Path: r.URL.Path}}
		v.Form, v.PostForm = r.URL.Query(), url.Values{}
		err := c.checkOrigin(r)
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			c.fail(v, err)
			v.renderProblem()
		}
	}
}

func (c *console) checkOrigin(r *http.Request) error {
	// A WebSocket opens with a GET, but acts as a POST does.
	if r.Header.Get("Upgrade") != "" {
		r = r.WithContext(r.Context())
		r.Method = http.MethodPost
	}
	if c.origins.Check(r) != nil {
		return fault.New(fault.PermissionDenied, "the form came from another site").Remedy("Open the console, and try again from there.")
	}
	return nil
}

var remedies = map[fault.Code]string{
	fault.ApprovalPending: "Send this again, unchanged, once a person has approved it.",
	fault.FileDenied:      "The console acts as the template's user. In the terminal, sudo can do more.",
}

// fail puts an error on the page that is about to be shown.
func (c *console) fail(v *visit, err error) {
	e := fault.From(err)
	if reqctx.Fail(v.Context(), e.Code); e.Code.Describe().Retryable() {
		id := controlplane.RequestID(v.Context())
		c.Log.ErrorContext(v.Context(), e.Message, "error", e.Unwrap())
		e = fault.New(e.Code, "%s (request %s)", e.Message, id)
	}
	// The usual remedies of these are for programs.
	if remedy := remedies[e.Code]; remedy != "" {
		e = new(*e).Remedy("%s", remedy)
	}
	v.frame.Error = e
	rpcerr.SetRetryAfter(v.w.Header(), e)
}

func (c *console) secure() bool { return strings.HasPrefix(c.PublicURL, "https:") }
