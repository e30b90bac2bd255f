package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/idna"
	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/gateway"
	"hutch.dev/hutch/internal/certfiles"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/observe"
	"hutch.dev/hutch/internal/pulse"
)

// tlsFlags say whether Hutch itself ends TLS, and with which certificates.
type tlsFlags struct {
	certificates, keys []string
	acme               acmeFlags
	redirect           string

	// These are set by prepare. previews may stay nil.
	home, previews *url.URL
	files          *certfiles.Set
}

func (f *tlsFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.certificates, "tls-cert", nil, "serve HTTPS with this chain in PEM, which is read again when it changes; repeat it for more names")
	flags.StringArrayVar(&f.keys, "tls-key", nil, "the key of each --tls-cert, in the same order (default: in the chain's file)")
	flags.StringVar(&f.redirect, "redirect-http", "", "an address at which plain HTTP is redirected to HTTPS, such as :80")
	f.acme.addTo(cmd)
}

func (f *tlsFlags) on() bool { return len(f.certificates) > 0 || f.acme.Directory != "" }

// publicURL returns the one that was given, or else the listener's.
func (f *tlsFlags) publicURL(given string, listener net.Addr) string {
	own := localURL(listener)
	if f.on() {
		own = "https" + strings.TrimPrefix(own, "http")
	}
	return strings.TrimRight(cmp.Or(given, own), "/")
}

// prepare checks the flags against config's URLs, and reads the files.
func (f *tlsFlags) prepare(config controlplane.Config) (err error) {
	paired := len(f.keys) == 0 || len(f.keys) == len(f.certificates)
	err = errors.Join(
		unless(paired, "there are %d of --tls-cert and %d of --tls-key: give each chain its key", len(f.certificates), len(f.keys)),
		unless(len(f.certificates) == 0 || f.acme.Directory == "", "certificates come from --tls-cert or from --acme, not both"),
		unless(f.acme.Directory != "" || f.acme.Email+f.acme.dns == "", "--acme-email and --acme-dns need --acme, with the URL of the CA's directory"),
		unless(f.on() || f.redirect == "", "--redirect-http needs --tls-cert or --acme"),
	)
	if f.redirect != "" {
		err = errors.Join(err, checkAddress("redirect-http", f.redirect))
	}
	if !f.on() {
		if config.Entry.TrustedProxies == 0 && strings.HasPrefix(config.PublicURL, "https:") {
			log.Warn("behind a proxy, everyone has its address and shares one set of limits on signing in: give --trusted-proxies")
		}
		return err
	}
	var names []string
	var bad error
	if f.home, bad = parseHTTPS("--public-url", config.PublicURL); bad == nil {
		names = append(names, f.home.Hostname())
	}
	if err = errors.Join(err, bad); config.PreviewURL != "" {
		if f.previews, bad = parseHTTPS("--preview-url", config.PreviewURL); bad == nil {
			names = append(names, "*."+f.previews.Hostname())
		}
		err = errors.Join(err, bad)
	}
	if f.acme.Directory != "" {
		return errors.Join(err, f.acme.prepare(f.home, f.previews, config.Outbound))
	} else if !paired {
		return err
	}
	pairs := make([]certfiles.Pair, len(f.certificates))
	for i, path := range f.certificates {
		if pairs[i] = (certfiles.Pair{Certificate: path, Key: path}); len(f.keys) > 0 {
			pairs[i].Key = f.keys[i]
		}
	}
	if f.files, bad = certfiles.Load(pairs, names, log); bad != nil {
		err = errors.Join(err, fmt.Errorf("--tls-cert and --tls-key: %w", bad))
	}
	return err
}

// parseHTTPS returns a URL whose host is spelt as in a handshake.
func parseHTTPS(flag, text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%s is %q, and must start with https:// where Hutch ends TLS", flag, text)
	}
	if name, err := idna.Lookup.ToASCII(strings.TrimSuffix(strings.TrimPrefix(u.Hostname(), "*."), ".")); err == nil {
		u.Host = strings.TrimSuffix(name+":"+u.Port(), ":")
	}
	return u, nil
}

// serve is httpserve.Serve, with whatever the flags ask for.
func (f *tlsFlags) serve(ctx context.Context, plane *controlplane.Plane, health *observe.Health, listener net.Listener, handler http.Handler) (err error) {
	if !f.on() {
		return httpserve.Serve(ctx, listener, handler, log)
	}
	var plainListener net.Listener
	if f.redirect != "" {
		if plainListener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.redirect); err != nil {
			return fmt.Errorf("--redirect-http: %w", err)
		}
		defer plainListener.Close()
		f.acme.HTTP = plainListener.Addr().(*net.TCPAddr)
	}
	plain := f.plain(plane, health)
	group, ctx := errgroup.WithContext(ctx)
	if f.files != nil {
		defer pulse.Every(time.Second, f.files.Reload)()
		health.Add(doorCertificates{f, f.files.Newest})
		group.Go(func() error { return httpserve.ServeTLSFrom(ctx, minTLS(), listener, f.files.Get, handler, log) })
	} else {
		f.acme.TLS = listener.Addr().(*net.TCPAddr)
		manager, err := plane.ACME(f.acme.Config)
		if err != nil {
			return err
		}
		plain = manager.Challenges(plain)
		health.Add(doorCertificates{f, manager.Newest})
		group.Go(func() error {
			manager.Run(ctx)
			return nil
		})
		group.Go(func() error {
			return httpserve.ServeTLSFrom(ctx, minTLS(), listener, manager.Get, handler, log, acme.Protocol)
		})
	}
	if plainListener != nil {
		group.Go(func() error { return httpserve.Serve(ctx, plainListener, plain, log) })
	}
	return group.Wait()
}

// plain redirects all but a probe by address: a balancer must find a replica healthy before it can have its first certificate.
func (f *tlsFlags) plain(plane *controlplane.Plane, health *observe.Health) http.Handler {
	probes := map[string]http.HandlerFunc{"/healthz": gateway.Health(plane, log), "/readyz": health.Ready}
	redirect := httpserve.Redirect(f.home, f.previews)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if probe := probes[r.URL.Path]; probe != nil && net.ParseIP((&url.URL{Host: r.Host}).Hostname()) != nil {
			probe(w, r)
		} else {
			redirect.ServeHTTP(w, r)
		}
	})
}
