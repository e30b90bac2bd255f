package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/limits"
)

// minTLSFlag is that of the replica, if this is one.
var minTLSFlag string

// hopFlags are about what protects a replica's connections.
type hopFlags struct{ lifetime time.Duration }

func (f *hopFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&minTLSFlag, "tls-min-version", "", "1.2 or 1.3: the oldest that clients, PostgreSQL and S3 may speak (default: 1.3 with a configuration file, else 1.2)")
	flags.DurationVar(&f.lifetime, "certificate-lifetime", limits.DefaultCertificate, "how long the certificates of nodes that joined, and this replica's own, last")
}

// minTLS is for all hops but those to nodes, which always have 1.3.
func minTLS() uint16 {
	if minTLSFlag == "1.3" || minTLSFlag == "" && hasConfigFile() {
		return tls.VersionTLS13
	}
	return tls.VersionTLS12
}

// apply has insecure hops stop a replica that has a configuration file. An older command line is only warned.
func (f *hopFlags) apply(config *controlplane.Config, listen string, endsTLS bool, store string) error {
	config.CertificateLifetime = f.lifetime
	problems := insecureHops(*config, listen, endsTLS, store)
	if !hasConfigFile() {
		for _, problem := range problems {
			log.Warn(problem.Error())
		}
		problems = nil
	}
	return errors.Join(errors.Join(problems...),
		unless(minTLSFlag == "" || minTLSFlag == "1.2" || minTLSFlag == "1.3", "--tls-min-version is 1.2 or 1.3, not %q", minTLSFlag),
		unless(f.lifetime >= limits.MinCertificate && f.lifetime <= limits.MaxCertificate,
			"--certificate-lifetime is from %v to %v, not %v", limits.MinCertificate, limits.MaxCertificate, f.lifetime))
}

// insecureHops lists those of a replica that leave its host without TLS 1.3 and a checked certificate.
func insecureHops(config controlplane.Config, listen string, endsTLS bool, store string) (problems []error) {
	add := func(text string) { problems = append(problems, errors.New(text)) }
	usesTLS := endsTLS
	if host, _, err := net.SplitHostPort(listen); err == nil && !endsTLS && !isLocal(host) {
		add("--listen is plain HTTP at an address that is not loopback: give --tls-cert or --acme, also behind a proxy on another host")
	} else if public, err := url.Parse(config.PublicURL); err == nil && !endsTLS && public.Scheme == "http" && public.Host != "" && !isLocal(public.Hostname()) {
		add("--public-url is plain HTTP at a host that is not loopback: use https://, with --tls-cert, --acme or a proxy on this host")
	}
	for _, database := range []struct{ url, setting string }{
		{config.DatabaseURL, "--database-url-file or " + databaseVariable}, {config.OwnerURL, "--database-owner-url-file or " + ownerVariable},
	} {
		remote, verified := databaseHop(database.url)
		if usesTLS = usesTLS || remote; !verified {
			add(database.setting + " names a PostgreSQL on another host, and doesn't insist on its certificate: add sslmode=verify-full, and sslrootcert=FILE for your own CA")
		}
	}
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(store)), "s3://") {
		endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")))
		remote := err == nil && !isLocal(endpoint.Hostname())
		if usesTLS = usesTLS || remote; remote && endpoint.Scheme == "http" {
			add("--s3-endpoint is plain HTTP at a host that is not loopback: use https://, with --extra-ca for your own CA")
		}
	}
	if usesTLS && minTLS() < tls.VersionTLS13 {
		add("--tls-min-version lets clients, PostgreSQL and S3 speak TLS 1.2: set it to 1.3")
	}
	return problems
}

// databaseHop reports whether a URL has a host other than this, and whether each such must show a certificate that is checked.
func databaseHop(text string) (remote, verified bool) {
	config, err := pgconn.ParseConfig(text)
	if text == "" || err != nil {
		return false, true // Another check says what is wrong.
	}
	verified = true
	for _, try := range append(config.Fallbacks, &pgconn.FallbackConfig{Host: config.Host, TLSConfig: config.TLSConfig}) {
		if network, _ := pgconn.NetworkAddress(try.Host, 0); network != "unix" && !isLocal(try.Host) {
			// With verify-ca, pgx checks the chain itself.
			remote, verified = true, verified && try.TLSConfig != nil && (!try.TLSConfig.InsecureSkipVerify || try.TLSConfig.VerifyPeerCertificate != nil)
		}
	}
	return remote, verified
}

func isLocal(host string) bool {
	ip, _ := netip.ParseAddr(host)
	host = strings.ToLower(host)
	return ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
