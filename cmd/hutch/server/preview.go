package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/gateway/e2b"
	"hutch.dev/hutch/gateway/preview"
	"hutch.dev/hutch/internal/limits"
)

// devPreviews needs no set-up: browsers and curl resolve every name under localhost by themselves.
const devPreviews = "preview.localhost"

// previewFlags say where previews are served, and within what bounds.
type previewFlags struct {
	url string
	preview.Config
}

func (f *previewFlags) addTo(cmd *cobra.Command, dev bool) {
	rate, fallback := limits.PreviewRate, "none"
	if dev {
		rate, fallback = 0, devPreviews+", on the console's port"
	}
	flags := cmd.Flags()
	flags.StringVar(&f.url, "preview-url", "", "https://DOMAIN, under which each preview has a name, on another registered domain than the console (default: "+fallback+")")
	flags.IntVar(&f.Requests, "preview-requests", limits.PreviewRequests, "how many requests one visitor may have open to one sandbox's previews; 0 is any number")
	flags.IntVar(&f.Rate, "preview-rate", rate, "how many they may start in a second; 0 is any number")
}

// apply comes once config has its PublicURL and its Entry.
func (f *previewFlags) apply(config *controlplane.Config, dev bool) error {
	config.PreviewURL, f.TrustedProxies = f.url, config.Entry.TrustedProxies
	if console, err := url.Parse(config.PublicURL); err == nil && f.url == "" && dev {
		if config.PreviewURL = console.Scheme + "://" + devPreviews; console.Port() != "" {
			config.PreviewURL += ":" + console.Port()
		}
	}
	_, err := controlplane.ParsePreviewDomain(config.PreviewURL, config.PublicURL)
	return errors.Join(of("preview-url", err), unless(f.Requests >= 0, "--preview-requests is 0 or more"), unless(f.Rate >= 0, "--preview-rate is 0 or more"))
}

// withPreviews keeps the console and the API off the preview domain, also where the gateway doesn't run.
func (r *replica) withPreviews(ctx context.Context, next http.Handler) http.Handler {
	if slices.Contains(r.parts, "gateway") {
		r.previews.Plane, r.previews.Log = r.plane, log
		return e2b.Before(r.plane, log, preview.Before(ctx, r.previews.Config, next))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, ok := r.plane.PreviewDomain().Label(req.Host); ok {
			http.Error(w, "This replica serves no previews.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, req)
	})
}
