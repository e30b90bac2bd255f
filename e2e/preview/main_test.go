// Package preview tests who and what gets through a preview, as programs see it. e2e/python has the browser's side.
// It is part of the suite that every runtime must pass, and runs in package world's namespace, which has no route out.
package preview

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/e2e/app"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// The shared sandbox's app listens on these.
const firstPort, ports, sixPort = 3000, 100, 4000

var (
	dev *inproc.Dev
	// database is dev's, as its owner.
	database *pgxpool.Pool
	// shared is the starter org's.
	shared    *hutch.Sandbox
	portsUsed atomic.Int32
	// second is another replica of dev's, behind one proxy, with low bounds.
	second        *Process
	secondAddress string
)

func TestMain(m *testing.M) {
	app.Main()
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if dev, err = inproc.Start("--pool-size", "0"); err != nil {
			return nil, err
		}
		ctx, addresses := context.Background(), []string{fmt.Sprint("[::1]:", sixPort)}
		for port := range ports {
			addresses = append(addresses, fmt.Sprint("127.0.0.1:", firstPort+port))
		}
		database = Must(pgxpool.New(ctx, databaseURL()))
		if shared, err = dev.Client.Create(ctx, hutch.Options{}); err == nil {
			err = app.Start(ctx, shared, addresses...)
		}
		stop := func() (err error) {
			if database.Close(); second != nil {
				err = second.Stop()
			}
			return errors.Join(err, dev.Stop())
		}
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		return stop, nil
	})
}

func databaseURL() string { return postgres.URL(filepath.Join(string(dev.DataDir), "postgres")) }

// secondReplica returns its address.
var secondReplica = sync.OnceValue(func() string {
	secondAddress = FreeAddress()
	second = Must(Start(testhost.Bin(), filepath.Join(string(dev.DataDir), "second.log"), []string{"HUTCH_DATABASE_URL=" + databaseURL()},
		"serve", "--keys", filepath.Join(string(dev.DataDir), "keys.json"), "--listen", secondAddress, "--only", "gateway", "--public-url", dev.URL,
		"--preview-url", Must(dev.Admin.PreviewSettings(context.Background())).BaseUrl, "--trusted-proxies", "1", "--preview-requests", "2", "--preview-rate", "1"))
	return Must(secondAddress, second.AwaitOutput("running at"))
})

// expose gives a test a port of its own in the shared sandbox.
func expose(t *testing.T, o hutch.ExposeOptions) *hutch.Preview {
	t.Helper()
	p, err := shared.Expose(t.Context(), firstPort+int(portsUsed.Add(1)-1)%ports, o)
	OK(t, err)
	t.Cleanup(func() { _ = shared.Unexpose(context.Background(), int(p.Port)) })
	return p
}

// person has an org of their own.
type person struct {
	*hutch.Client
	t                      *testing.T
	org, email, key, token string
	browser                *http.Client
}

func signUp(t *testing.T, domain string) *person {
	p := &person{t: t, email: strings.ToLower(rand.Text()) + "@" + domain}
	p.key, p.token, p.browser = SignUp(t, dev.URL, p.email, "")
	p.Client = Client(t, dev.URL, p.token)
	p.org = Must(p.WhoAmI(t.Context())).OrgId
	p.confirm(true)
	return p
}

// confirm stands in for the link in a mail.
func (p *person) confirm(verified bool) {
	Must(database.Exec(p.t.Context(), `UPDATE accounts SET email_verified_at = CASE WHEN $2 THEN now() END WHERE email = $1`, p.email, verified))
}

// join returns a new member, whose token is of the org that they have joined.
func (p *person) join(role, domain string) *person {
	member := signUp(p.t, domain)
	invited := Must(p.Invite(p.t.Context(), member.email, role))
	Page(member.browser.PostForm(dev.URL+"/orgs/accept", url.Values{"id": {invited.Invitation.Id}}))
	scopes := map[string][]string{"member": {controlplane.SandboxRead, controlplane.ProcessExec}, "viewer": {controlplane.SandboxRead}}[role]
	member.token = FindSecret("user", Page(member.browser.PostForm(dev.URL+"/tokens", url.Values{"name": {"t"}, "scope": scopes})))
	Equal(p.t, "the member's org", Must(Client(p.t, dev.URL, member.token).WhoAmI(p.t.Context())).OrgId, p.org)
	return member
}

// newOwner is for a test of the control plane that changes what holds for a whole org.
func newOwner(t *testing.T) (*person, *hutch.Sandbox) {
	OnOneRuntime(t)
	t.Parallel()
	owner := signUp(t, "example.com")
	return owner, serving(t, owner.Client, hutch.Options{})
}

// serving returns a sandbox whose app listens on the first two ports.
func serving(t *testing.T, client *hutch.Client, o hutch.Options) *hutch.Sandbox {
	sb := Create(t, client, o)
	OK(t, app.Start(t.Context(), sb, fmt.Sprint(":", firstPort), fmt.Sprint(":", firstPort+1)))
	return sb
}

// records returns a sandbox's of one action, with these of their details, one on each line.
func records(t *testing.T, sb *hutch.Sandbox, action string, port int32, details ...string) (text string) {
	OK(t, database.QueryRow(t.Context(), `SELECT coalesce(string_agg(outcome || (SELECT string_agg(' ' || coalesce(details->>name, '-'), '') FROM unnest($4::text[]) name), E'\n' ORDER BY seq), '')
		FROM `+Records+` WHERE sandbox_id = $1 AND action = $2 AND coalesce((details->>'port')::int, $3) = $3`, sb.ID, action, port, details).Scan(&text))
	return text
}
