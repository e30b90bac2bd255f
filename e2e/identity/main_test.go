// Package identity tests how people get in. Its replicas share one database, differ in their ways in, and have no node.
package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"hutch.dev/hutch/console"
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/controlplane/mail/mailtest"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/gateway"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/secret"
	"hutch.dev/hutch/internal/tier"
	hutch "hutch.dev/hutch/sdk/go"
)

const password, newPassword = "correct horse battery", "another long password"

var (
	outside  *world.World
	mailbox  *mailtest.Server
	database *pgxpool.Pool
	// mailing has a mail server, and the others differ from it as their names say. secure is reached at an https address.
	mailing, mailless, byInvitation, waitListed, secure *replica
)

type replica struct {
	*controlplane.Plane
	url string
}

func TestMain(m *testing.M) {
	world.Enter(func() error { return nil })
	if err := errors.Join(run(m), goleak.Find()); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	ctx, dir := context.Background(), Must(os.MkdirTemp("/var/tmp", "hutch-identity-"))
	defer os.RemoveAll(dir)
	outside = Must(world.Start())
	defer outside.Close()
	mailbox = Must(mailtest.Start(nil, false))
	defer mailbox.Close()
	server := Must(postgres.Start(ctx, filepath.Join(dir, "postgres")))
	defer server.Stop() //nolint:errcheck // Its files are about to go.
	database = Must(pgxpool.New(ctx, server.URL))
	defer database.Close()
	Must(0, keyring.Create(filepath.Join(dir, "keys")))
	network := Must(outbound.New(outbound.Config{Resolvers: []string{world.Resolver}, CAFiles: []string{outside.CAFile}}))
	for r, change := range map[**replica]func(*controlplane.Config){
		&mailing:      func(*controlplane.Config) {},
		&mailless:     func(c *controlplane.Config) { c.Mail.Mailer = nil },
		&byInvitation: func(c *controlplane.Config) { c.Entry.SignUp = controlplane.SignUpInvite },
		&waitListed:   func(c *controlplane.Config) { c.Entry.SignUp = controlplane.SignUpWaitList },
		&secure:       func(c *controlplane.Config) { c.PublicURL = "https://hutch.test" },
	} {
		router := chi.NewRouter()
		web := httptest.NewServer(router)
		config := controlplane.Config{
			DatabaseURL: server.AppURL, OwnerURL: server.URL, Keys: Must(keyring.Load(filepath.Join(dir, "keys"))),
			MinTier: tier.Kernel, Log: slog.Default(), Outbound: network, PublicURL: web.URL,
			Mail: controlplane.MailConfig{Mailer: Must(mail.NewSMTP("smtp+insecure://"+mailbox.Address, secret.String{}, "hutch@example.com", network))},
			Entry: controlplane.EntryConfig{TrustedProxies: 1, Provider: controlplane.ProviderConfig{
				Name: "Issuer", Issuer: world.IssuerURL, ClientID: "installation", ClientSecret: secret.New(world.ClientSecret),
			}},
		}
		change(&config)
		plane := Must(controlplane.Open(ctx, config))
		gateway.Mount(router, plane, config.Log)
		console.Mount(router, console.Config{Plane: plane, PublicURL: config.PublicURL, Log: config.Log})
		running, stop := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			plane.Run(running, r == &mailing)
		}()
		defer func() {
			web.Close()
			stop()
			<-done
			plane.Close()
		}()
		*r = &replica{plane, web.URL}
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func unique() string { return strings.ToLower(rand.Text()) }

func newEmail() string { return unique() + "@example.com" }

func sql(t *testing.T, statement string, args ...any) {
	t.Helper()
	if Must(database.Exec(t.Context(), statement, args...)).RowsAffected() == 0 {
		t.Fatal("no row for", statement)
	}
}

func holds(t *testing.T, condition string, args ...any) (is bool) {
	t.Helper()
	OK(t, database.QueryRow(t.Context(), "SELECT "+condition, args...).Scan(&is))
	return is
}

// browser has cookies and an address of its own, and follows no redirect.
type browser struct {
	t       *testing.T
	at      *replica
	address string
	cookies map[string]*http.Cookie
}

var addresses atomic.Int32

func newBrowser(t *testing.T, at *replica) *browser {
	return &browser{t, at, fmt.Sprintf("2001:db8:%x::1", addresses.Add(1)), map[string]*http.Cookie{}}
}

type page struct {
	status int
	header http.Header
	text   string
}

func (p page) to() string { return p.header.Get("Location") }

var transport = &http.Transport{DisableKeepAlives: true}

func (b *browser) send(method, path string, fields ...string) page {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	req := Must(http.NewRequestWithContext(b.t.Context(), method, b.at.url+Must(url.Parse(path)).RequestURI(), strings.NewReader(form.Encode())))
	req.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "X-Forwarded-For": {b.address}}
	for _, cookie := range b.cookies {
		req.AddCookie(cookie)
	}
	res := Must(transport.RoundTrip(req))
	for _, cookie := range res.Cookies() {
		b.cookies[cookie.Name] = cookie
	}
	return page{res.StatusCode, res.Header, html.UnescapeString(Page(res, nil))}
}

func (b *browser) get(path string) page { return b.send("GET", path) }

func (b *browser) post(path string, fields ...string) page { return b.send("POST", path, fields...) }

func (b *browser) signIn(email, password string, more ...string) page {
	return b.post("/signin", append([]string{"email", email, "password", password}, more...)...)
}

func (b *browser) signedIn() bool { return b.get("/account").status == 200 }

// token mints a personal token with all that the person has where the browser is.
func (b *browser) token(scopes ...string) *hutch.Client {
	b.t.Helper()
	fields := []string{"name", "t"}
	if scopes == nil {
		scopes = controlplane.AllPermissions
	}
	for _, scope := range scopes {
		fields = append(fields, "scope", scope)
	}
	made := b.post("/tokens", fields...)
	if FindSecret("user", made.text) == "" {
		b.t.Fatal("no token was made:", made.status, made.to(), made.text)
	}
	return Client(b.t, b.at.url, FindSecret("user", made.text))
}

func linkFor(t *testing.T, email string) string {
	t.Helper()
	return LinkToken(AwaitMail(t, mailbox, email).Text)
}

// signUp returns the browser of a new person whose address is verified.
func signUp(t *testing.T, email string) *browser {
	t.Helper()
	b := newBrowser(t, mailing)
	b.post("/signup", "email", email, "password", password)
	Equal(t, "after signing up", b.post("/verify", "token", linkFor(t, email)).status, 303)
	return b
}

// squat returns the browser of someone who has an account, and has not proved its address.
func squat(t *testing.T, email string) *browser {
	t.Helper()
	b := newBrowser(t, mailless)
	Equal(t, "after signing up without mail", b.post("/signup", "email", email, "password", password).to(), "/start")
	b.at = mailing
	return b
}

func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
