// Package https tests a Hutch that ends TLS itself, with certificates from files or from Pebble. Its network has no route out.
package https

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"hutch.dev/hutch/controlplane/keyring"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
)

// All replicas share these, and each test has names of its own.
var (
	database *postgres.Server
	keysFile string
)

func TestMain(m *testing.M) {
	if os.Getenv(appVariable) != "" {
		serveApp()
	}
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		keysFile = filepath.Join(testhost.Dir(), "keys.json")
		if err := errors.Join(keyring.Create(keysFile), os.Setenv("PEBBLE_VA_NOSLEEP", "1"), os.Setenv("PEBBLE_WFE_NONCEREJECT", "0")); err != nil {
			return nil, err
		}
		database, err = postgres.Start(context.Background(), filepath.Join(testhost.Dir(), "postgres"))
		return database.Stop, err
	}, // Neither library can stop these.
		goleak.IgnoreAnyFunction("github.com/letsencrypt/pebble/v2/va.VAImpl.processTasks"),
		goleak.IgnoreAnyFunction("github.com/caddyserver/certmagic.(*RingBufferRateLimiter).loop"))
}

func unique() string { return strings.ToLower(rand.Text()[:12]) }

func newPath() string { return filepath.Join(testhost.Dir(), unique()) }

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// launch starts a replica, and doesn't wait for it.
func launch(address string, env []string, flags ...string) *Process {
	env = append(env, "HUTCH_DATABASE_URL="+database.AppURL, "HUTCH_DATABASE_OWNER_URL="+database.URL)
	return Must(Start(testhost.Bin(), newPath(), env, append([]string{"serve", "--keys", keysFile, "--listen", address, "--store", newPath()}, flags...)...))
}

func serve(t *testing.T, address string, env []string, flags ...string) *Process {
	t.Helper()
	p := launch(address, env, flags...)
	t.Cleanup(func() {
		if OK(t, p.Stop()); t.Failed() {
			t.Log(p.Output())
		}
	})
	OK(t, p.AwaitOutput("running at"))
	return p
}

// exits returns what a replica says as it refuses to run.
func exits(p *Process) string { return p.Await(func() bool { return false }).Error() }

// clientOf reaches every name at one address, and follows no redirect.
func clientOf(t *testing.T, address string, roots *x509.CertPool) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// shown returns the certificate of a new connection, or nil unless it holds for the name.
func shown(address, name string, roots *x509.CertPool) *x509.Certificate {
	conn, err := tls.Dial("tcp", address, &tls.Config{ServerName: name, RootCAs: roots})
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

// answers holds a URL to a status, to HTTP/2 and to the post-quantum key exchange.
func answers(t *testing.T, client *http.Client, url string, status int) string {
	t.Helper()
	res, err := client.Get(url)
	OK(t, err)
	Equal(t, url, []any{res.StatusCode, res.Proto, res.TLS.CurveID}, []any{status, "HTTP/2.0", tls.X25519MLKEM768})
	return Page(res, nil)
}
