package https

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/acme"
	"hutch.dev/hutch/controlplane/keyring"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/tier"
)

func newName() string { return unique() + ".test" }

func tsigEnv(secret string) []string { return []string{acme.KeyVariable + "=hutch:" + secret} }

func TestReplicasShareAWildcard(t *testing.T) {
	t.Parallel()
	host, domain, first, second := newName(), newName(), FreeAddress(), FreeAddress()
	// The console's zone takes no update, so its certificate comes by the other challenge.
	z := newZones(t, domain)
	ca := newPebble(t, z, FreeAddress(), first, 0)
	flags := ca.flags(host, "--preview-url", "https://"+domain, "--acme-dns", "rfc2136:"+z.address, "--acme-email", "operator@example.com")
	replicas := []*Process{serve(t, first, tsigEnv(tsigSecret), flags...), serve(t, second, tsigEnv(tsigSecret), flags...)}
	home, wildcard := ca.await(t, first, host), ca.await(t, first, "a."+domain)
	Equal(t, "the previews' names", wildcard.DNSNames, []string{"*." + domain})
	same := func(address string) {
		t.Helper()
		Equal(t, "the same certificates", home.Equal(ca.await(t, address, host)) && wildcard.Equal(ca.await(t, address, "b."+domain)), true)
		client := clientOf(t, address, ca.roots)
		answers(t, client, "https://"+host+"/healthz", http.StatusOK)
		answers(t, client, "https://nobody."+domain, http.StatusNotFound)
		answers(t, client, "https://api."+domain+"/v2/sandboxes", http.StatusUnauthorized) // E2B's clients' hosts.
		answers(t, client, "https://49983-a."+domain+"/health", http.StatusUnauthorized)
	}
	same(first)
	same(second)
	Equal(t, "accounts", ca.accounts.Load(), 1)
	Equal(t, "records left in DNS", len(z.records()), 0)

	orders := ca.orders.Load()
	for _, name := range []string{"other.test", "a.b." + domain, domain} {
		Equal(t, "a certificate for "+name, shown(first, name, ca.roots), nil)
	}
	OK(t, replicas[0].Stop())
	OK(t, replicas[1].Stop())
	serve(t, first, tsigEnv(tsigSecret), flags...)
	same(first)
	Equal(t, "orders after strangers' handshakes and a restart", ca.orders.Load(), orders)

	conn := Must(pgx.Connect(t.Context(), database.URL))
	defer conn.Close(t.Context())
	var keys, readable int
	OK(t, conn.QueryRow(t.Context(), `SELECT count(*), count(*) FILTER (WHERE position('PRIVATE KEY' IN sealed) > 0)
		FROM acme_files WHERE path LIKE '%.key' AND path ~ $1`, "operator|"+host+"|"+domain).Scan(&keys, &readable))
	Equal(t, "keys, of the account and both certificates, and those in the clear", []int{keys, readable}, []int{3, 0})

	// A key opens only under its own path, and a replica that can't read one keeps trying.
	swap := func() {
		Must(conn.Exec(t.Context(), `UPDATE acme_files a SET sealed = b.sealed FROM acme_files b WHERE a.path ~ $1 AND b.path ~ $1 AND a.path <> b.path`,
			"("+host+"|"+domain+").key$"))
	}
	swap()
	p := serve(t, second, tsigEnv(tsigSecret), flags...)
	Eventually(t, "it has said what is wrong", func() bool { return strings.Contains(p.Output(), host+".key in acme_files") })
	Equal(t, "with swapped keys", shown(second, host, ca.roots), nil)
	swap()
	same(second)
}

func TestAnyReplicaAnswersAChallenge(t *testing.T) {
	t.Parallel()
	for _, challenge := range []string{"tls-alpn-01", "http-01"} {
		t.Run(challenge, func(t *testing.T) {
			t.Parallel()
			host, orderer, answerer, plain := newName(), FreeAddress(), FreeAddress(), FreeAddress()
			var ordererFlags, answererFlags []string
			secure := answerer
			if challenge == "http-01" {
				secure, ordererFlags, answererFlags = FreeAddress(), []string{"--redirect-http", FreeAddress()}, []string{"--redirect-http", plain}
			}
			ca := newPebble(t, newZones(t, ""), plain, secure, 0)
			ca.gate.Lock()
			open := sync.OnceFunc(ca.gate.Unlock)
			defer open()
			p := serve(t, orderer, nil, ca.flags(host, ordererFlags...)...)
			Eventually(t, "the first has begun an order", func() bool { return ca.orders.Load() > 0 })
			other := serve(t, answerer, nil, ca.flags(host, answererFlags...)...)
			if answererFlags != nil {
				Eventually(t, "the second serves plain HTTP", func() bool {
					res, err := clientOf(t, plain, nil).Get("http://" + host)
					return err == nil && res.Body.Close() == nil
				})
			}
			open()
			Equal(t, "the same certificate", ca.await(t, orderer, host).Equal(ca.await(t, answerer, host)), true)
			const issued = "a certificate was issued"
			Equal(t, "issued to each", []int{strings.Count(p.Output(), issued), strings.Count(other.Output(), issued)}, []int{1, 0})
		})
	}
}

func TestAProgramChangesDNS(t *testing.T) {
	t.Parallel()
	host, domain, address, z := newName(), newName(), FreeAddress(), newZones(t, "")
	// Pebble reaches no replica, so the console's certificate too can come only by DNS.
	ca := newPebble(t, z, FreeAddress(), FreeAddress(), 0)
	program := writeFile(t, newPath(), `#!/bin/sh
		[ -z "$HUTCH_DATABASE_URL" ] || exit 1
		exec 9>"$RECORDS.lock" && flock 9
		case $1 in present) echo "$2 $3" >>"$RECORDS" ;; cleanup) sed -i "/$3/d" "$RECORDS" ;; esac`)
	OK(t, os.Chmod(program, 0o700))
	serve(t, address, []string{"RECORDS=" + z.file}, ca.flags(host, "--preview-url", "https://*."+domain, "--acme-dns", "exec:"+program)...)
	ca.await(t, address, host)
	ca.await(t, address, "a."+domain)
	Equal(t, "records left in DNS", len(z.records()), 0)
}

func TestARefusedUpdateIsExplained(t *testing.T) {
	t.Parallel()
	host, domain, address := newName(), newName(), FreeAddress()
	z, wrong := newZones(t, domain), base64.StdEncoding.EncodeToString([]byte("another key"))
	ca := newPebble(t, z, FreeAddress(), address, 0)
	p := serve(t, address, tsigEnv(wrong), ca.flags(host, "--preview-url", "https://"+domain, "--acme-dns", "rfc2136:"+z.address)...)
	Eventually(t, "it has said why", func() bool { return strings.Contains(p.Output(), "change _acme-challenge."+domain) })
	Contains(t, p.Output(), "answered NOTAUTH: check that the key in "+acme.KeyVariable)
	Equal(t, "the key is in the log", strings.Contains(p.Output(), wrong), false)
	ca.await(t, address, host)
	Equal(t, "the wildcard", shown(address, "a."+domain, ca.roots), nil)
}

// The manager runs in this process, where it can be made to look more often than every ten minutes.
func TestRenewalNeedsNoRestart(t *testing.T) {
	t.Parallel()
	host, address := newName(), FreeAddress()
	ca := newPebble(t, newZones(t, ""), FreeAddress(), address, 4)
	plane := Must(controlplane.Open(t.Context(), controlplane.Config{
		DatabaseURL: database.AppURL, OwnerURL: database.URL, Keys: Must(keyring.Load(keysFile)), MinTier: tier.Kernel, Log: slog.Default(),
		Outbound: Must(outbound.New(outbound.Config{Resolvers: []string{ca.zones.address}, CAFiles: []string{ca.caFile}})),
	}))
	defer plane.Close()
	listener := Must(net.Listen("tcp", address))
	manager := Must(plane.ACME(acme.Config{Directory: ca.directory, Host: host, TLS: listener.Addr().(*net.TCPAddr), CheckEvery: 250 * time.Millisecond}))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { manager.Run(ctx) })
	running.Go(func() {
		_ = httpserve.ServeTLS(ctx, listener, manager.Get, http.NotFoundHandler(), slog.Default(), acme.Protocol)
	})
	serials := map[string]bool{}
	Eventually(t, "a second certificate is in use", func() bool {
		// On a slow machine one may have expired by the time that it is shown.
		if conn, err := tls.Dial("tcp", address, &tls.Config{ServerName: host, InsecureSkipVerify: true}); err == nil {
			serials[fmt.Sprint(conn.ConnectionState().PeerCertificates[0].SerialNumber)] = true
			conn.Close()
		}
		return len(serials) > 1
	})
}
