package survival

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/certfiles/certtest"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func (c *bareCluster) write(text string) string {
	path := c.path(rand.Text())
	OK(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// postgresUpTo ends TLS of that version at most in front of the cluster's database, and returns a URL of it.
func (c *bareCluster) postgresUpTo(version uint16, certificate tls.Certificate, caFile string) string {
	real, listener := Must(pgconn.ParseConfig(c.ownerURL)), Must(net.Listen("tcp", "127.0.0.1:0"))
	var group sync.WaitGroup
	c.t.Cleanup(func() {
		listener.Close()
		group.Wait()
	})
	group.Go(func() {
		for raw, err := listener.Accept(); err == nil; raw, err = listener.Accept() {
			group.Go(func() {
				defer raw.Close()
				_, _ = io.ReadFull(raw, make([]byte, 8))
				_, _ = raw.Write([]byte("S"))
				front := tls.Server(raw, &tls.Config{Certificates: []tls.Certificate{certificate}, MaxVersion: version})
				network, address := pgconn.NetworkAddress(real.Host, real.Port)
				if back, err := net.Dial(network, address); err == nil {
					defer back.Close()
					group.Go(func() { _, _ = io.Copy(front, back) })
					_, _ = io.Copy(back, front)
				}
			})
		}
	})
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=verify-full&sslrootcert=%s", real.User, listener.Addr(), real.Database, url.PathEscape(caFile))
}

func TestEveryHopCanBeHeldToTLS13(t *testing.T) {
	Slow(t)
	parallel(t)
	c, ca := newBareCluster(t), certtest.New()
	chain, key := ca.Issue("hop", time.Hour, "127.0.0.1")
	certificate, caFile := Must(tls.X509KeyPair([]byte(chain), []byte(key))), c.write(ca.PEM)
	server := func(version uint16, handler http.Handler) string {
		s := httptest.NewUnstartedServer(handler)
		s.TLS, s.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}, MaxVersion: version}, log.New(io.Discard, "", 0)
		s.StartTLS()
		t.Cleanup(s.Close)
		return s.URL
	}
	strict := []string{"--tls-min-version", "1.3"}

	// The door.
	for _, flags := range [][]string{nil, strict} {
		_, at := c.serve(slices.Concat(c.flags, flags, []string{"--tls-cert", c.write(chain + key)})...)
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			conn, err := tls.Dial("tcp", strings.TrimPrefix(at, "http://"), &tls.Config{MaxVersion: version, InsecureSkipVerify: true})
			if Equal(t, fmt.Sprint("the door takes ", tls.VersionName(version), flags), err == nil, flags == nil || version == tls.VersionTLS13); err == nil {
				conn.Close()
			}
		}
	}

	// PostgreSQL.
	for _, try := range []struct {
		version uint16
		flags   []string
		works   bool
	}{{tls.VersionTLS12, nil, true}, {tls.VersionTLS12, strict, false}, {tls.VersionTLS13, strict, true}} {
		env := []string{"HUTCH_DATABASE_URL=" + c.postgresUpTo(try.version, certificate, caFile)}
		p := Must(Start(testhost.Bin(), c.write(""), env, slices.Concat([]string{"serve", "--keys", c.path("keys.json"), "--listen", "127.0.0.1:0"}, c.flags, try.flags)...))
		if try.works {
			OK(t, p.AwaitOutput("running at"))
			OK(t, p.Stop())
		} else {
			Contains(t, failure(p), "protocol version")
		}
	}

	// S3.
	c.standIn("one", "127.0.0.1")
	sb := c.createOn(c.clients[0], "one", hutch.Options{})
	c.env = append(c.env, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key", "AWS_EC2_METADATA_DISABLED=true", "AWS_MAX_ATTEMPTS=1")
	var puts atomic.Int32
	old := server(tls.VersionTLS12, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		puts.Add(1)
	}))
	for _, flags := range [][]string{strict, nil} {
		_, at := c.serve(slices.Concat(c.flags, flags, []string{"--store", "s3://bucket", "--s3-endpoint", old, "--extra-ca", caFile})...)
		err := Err(c.client(at, c.token).Sandbox(sb.ID).Snapshot(t.Context(), fmt.Sprint("with", len(flags)), hutch.SnapshotOptions{}))
		Equal(t, fmt.Sprint("an S3 with TLS 1.2 is used ", flags, err), []bool{err == nil, puts.Load() > 0}, []bool{flags == nil, flags == nil})
	}

	// A node's way in, through a proxy that ends TLS.
	proxy, file := httputil.NewSingleHostReverseProxy(Must(url.Parse(c.urls[0]))), c.tokenFile("--name", "proxied")
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	join := func(at string, flags ...string) []string {
		return append(flags, "--join", at, "--join-token-file", file)
	}
	Contains(t, failure(c.launchNode(join("http://hutch.test", "--check")...)), "--join", "plain HTTP")
	Contains(t, failure(c.launchNode(join(server(tls.VersionTLS12, proxy), "--extra-ca", caFile)...)), "TLS 1.3")
	Contains(t, failure(c.launchNode(join(server(tls.VersionTLS13, proxy))...)), "--extra-ca")
	c.runNode(join(server(tls.VersionTLS13, proxy), "--extra-ca", caFile, "--listen", ":0")...)
	Contains(t, c.node.Output(), "This is node proxied, which replicas reach at 127.0.0.1:")
}

// It only checks, and so connects to nothing.
func TestInsecureHopsStopAReplicaThatHasAFile(t *testing.T) {
	OnOneRuntime(t)
	parallel(t)
	c := &bareCluster{cluster: &cluster{t: t, dir: t.TempDir()}}
	c.admin("create-keys", c.path("keys.json"))
	check := func(database string, flags ...string) (string, bool) {
		p := Must(Start(testhost.Bin(), c.write(""), []string{"HUTCH_DATABASE_URL=" + database},
			append([]string{"serve", "--check", "--keys", c.path("keys.json"), "--store", "s3://bucket"}, flags...)...))
		text := failure(p)
		return text, strings.Contains(text, "has no problem")
	}
	const remote = "postgres://hutch@db.example.com/hutch?sslmode="
	file, insecure := []string{"--config", c.write("version: 1\n")}, []string{"--listen", ":8080", "--s3-endpoint", "http://s3.example.com", "--tls-min-version", "1.2"}
	for _, flags := range [][]string{nil, file} {
		text, passes := check(remote+"require", append(flags, insecure...)...)
		Contains(t, text, "--listen is plain HTTP", "sslmode=verify-full", "--s3-endpoint is plain HTTP", "--tls-min-version")
		Equal(t, "it would start", passes, flags == nil)
	}
	for _, database := range []string{remote + "verify-full", "postgres:///hutch?host=/run/postgresql"} {
		text, passes := check(database, append(file, "--s3-endpoint", "https://s3.example.com")...)
		Equal(t, text, passes && !strings.Contains(text, "WARN"), true)
	}
}
