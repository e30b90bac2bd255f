// Package preview is the door to sandboxes' exposed ports. It finds a request's route by its Host, has the control plane
// decide on the visitor, and passes the request on without anything that is Hutch's.
package preview

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/clientaddr"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/observe"
)

// Config configures the door.
type Config struct {
	Plane *controlplane.Plane
	Log   *slog.Logger
	// TrustedProxies is how many stand before it, and add to X-Forwarded-For.
	TrustedProxies int
	// Requests is how many one visitor may have open to one sandbox, and Rate how many they may start in a second. Zero is any number.
	Requests, Rate int
}

type door struct {
	Config
	// running ends when the server stops.
	running   context.Context
	domain    controlplane.PreviewDomain
	crowd     *crowd
	upstreams *upstreams
	// warnings keeps visitors from filling the log.
	warnings rate.Sometimes
}

// Before serves the preview domain until ctx ends, and leaves every other host to next.
func Before(ctx context.Context, config Config, next http.Handler) http.Handler {
	d := &door{Config: config, running: ctx, domain: config.Plane.PreviewDomain(), crowd: newCrowd(config.Requests, config.Rate), upstreams: newUpstreams(ctx)}
	d.warnings.Interval = time.Second
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		label, ok := d.domain.Label(r.Host)
		if !ok {
			next.ServeHTTP(w, r)
			return
		}
		observe.Name(w, observe.Preview)
		v := &visit{door: d, w: w, in: r}
		v.closeIfUnread()
		defer v.stopWaiting()
		if err := v.serve(label); err != nil {
			v.closeIfUnread()
			v.refuse(err)
		}
	})
}

// visit is one request.
type visit struct {
	*door
	w  http.ResponseWriter
	in *http.Request
	// address is the client's, or else the last proxy's.
	address netip.Addr
	route   *controlplane.Route
	shown
	visitor   controlplane.Visitor
	admission *controlplane.Admission
	// vouching is what the org's identity proxy has answered.
	vouching  http.Header
	bodyEnded atomic.Bool
}

// ownPaths are Hutch's on every preview's host.
const ownPaths = "/.hutch/"

func (v *visit) serve(label string) (err error) {
	ctx := v.in.Context()
	var sure bool
	// A proxy's own address may well be in a network that is let in.
	if v.address, sure = clientaddr.Find(v.in, v.TrustedProxies); sure {
		v.visitor.Address = v.address
	}
	from := clientaddr.Bucket(v.address)
	if !v.Plane.KnowsPreview(label) && !v.crowd.mayGuess(from) {
		return busy("too many addresses have been tried")
	}
	if v.route, err = v.Plane.FindPreview(ctx, label); err != nil {
		return err
	}
	// The visitor's own bound comes first, so that those who are refused use up nothing of the sandbox's.
	own, err := v.crowd.enter(v.route.SandboxID, from)
	if err != nil {
		return err
	}
	defer v.crowd.leave(own)

	v.readPasses()
	if v.in.URL.Path == linkPath {
		return v.tradeLink()
	} else if err := v.route.CheckNetwork(v.visitor.Address); err != nil {
		return err
	}
	switch {
	case v.in.Method == http.MethodConnect || !strings.HasPrefix(v.in.URL.Path, "/"):
		return fault.New(fault.InvalidArgument, "a preview is no proxy, and takes only paths").Remedy("Use `hutch forward` for other protocols.")
	case strings.HasPrefix(v.in.URL.Path, ownPaths):
		return v.serveOwn()
	case v.in.Header["Service-Worker"] != nil && v.route.Guarded() && !v.route.ServiceWorkers:
		return fault.New(fault.VisitorDenied, "this preview may not install a service worker").
			Because("One would see the tokens in the addresses that its visitor opens.").Remedy("Expose the port with service_workers.")
	case v.inQuery && v.navigates():
		return v.tradeLink()
	case v.answerPreflight():
		return nil
	}
	if answered, err := v.admit(); answered || err != nil {
		return err
	}
	all, err := v.crowd.enter(v.route.SandboxID, "")
	if err != nil {
		return err
	}
	defer v.crowd.leave(all)
	return v.forward()
}

// admit reports whether it has sent the visitor to prove who they are.
func (v *visit) admit() (answered bool, err error) {
	if err := v.checkInitiator(); err != nil {
		return false, err
	}
	// Where anyone gets in, so does another origin's page, but not under the visitor's name.
	if v.route.Guarded() || v.explicit || !v.foreign() {
		v.visitor.Passes = v.passes
	}
	v.admission, err = v.Plane.AdmitVisitor(v.in.Context(), v.route, v.visitor)
	if errors.Is(err, controlplane.ErrNeedsProxy) {
		return v.askProxy()
	} else if errors.Is(err, controlplane.ErrNeedsSignIn) && v.navigates() && !v.framed() && !v.explicit {
		v.leaveToSignIn(v.target())
		return true, nil
	}
	return false, err
}

func (v *visit) serveOwn() error {
	switch path := v.in.URL.Path; {
	case v.in.Method != http.MethodGet:
	case path == signInPath:
		v.leaveToSignIn(v.in.URL.Query().Get("path"))
		return nil
	case path == controlplane.PreviewReturn:
		return v.redeemGrant()
	case strings.HasPrefix(path, controlplane.ProxyPaths) && v.route.AuthHeaders != nil:
		return v.showProxy()
	}
	return fault.New(fault.RouteNotFound, "there is no such page").Because("Paths under %s are Hutch's own.", ownPaths).Remedy("Check the address.")
}
