// Package governance tests policies and approvals of the API's actions. e2e/network has those that a node holds.
package governance

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/inproc"
	"hutch.dev/hutch/e2e/world"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

var (
	outside *world.World
	dev     *inproc.Dev
)

func TestMain(m *testing.M) {
	world.Enter(testhost.Prepare)
	testhost.Main(m, func() (_ func() error, err error) {
		if outside, err = world.Start(); err != nil {
			return nil, err
		}
		if dev, err = inproc.Start(outside.Flags()...); err != nil {
			return nil, errors.Join(err, outside.Close())
		}
		return func() error { return errors.Join(dev.Stop(), outside.Close()) }, nil
	})
}

// org is a test's own. Its agent has a key, and its owner a token.
type org struct {
	t                     *testing.T
	id, keyID, key, token string
	agent, owner          *hutch.Client
	browser               *http.Client
	// ctx has calls not wait.
	ctx context.Context
}

func signUp(t *testing.T) *org {
	o := &org{t: t, ctx: hutch.WithoutWaiting(t.Context())}
	o.key, o.token, o.browser = SignUp(t, dev.URL, strings.ToLower(rand.Text())+"@example.com", "")
	o.agent, o.owner = Client(t, dev.URL, o.key), Client(t, dev.URL, o.token)
	who := Must(o.agent.WhoAmI(o.ctx))
	o.id, o.keyID = who.OrgId, who.CredentialId
	return o
}

func newOrg(t *testing.T) *org {
	t.Parallel()
	return signUp(t)
}

func rules(lines ...string) string {
	return "version: 1\nrules:\n- {" + strings.Join(lines, "}\n- {") + "}\n"
}

func (o *org) apply(level hutch.Level, lines ...string) {
	o.t.Helper()
	OK(o.t, Err(o.owner.ApplyPolicy(o.ctx, level, rules(lines...))))
}

func (o *org) sandbox() *hutch.Sandbox { return Create(o.t, o.agent, hutch.Options{DiskMiB: 64}) }

func (o *org) newKey() (id string, client *hutch.Client) {
	key, secret, err := o.owner.CreateCredential(o.ctx, hutch.Key, hutch.CredentialOptions{Name: "other"})
	OK(o.t, err)
	return key.Id, Client(o.t, dev.URL, secret)
}

func (o *org) try(sb *hutch.Sandbox, script string) error {
	return Err(sb.Exec(o.ctx, hutch.Shell(script)))
}

// pending returns the approval that a call waits for.
func (o *org) pending(err error) string {
	o.t.Helper()
	id := Refused(o.t, err, "approval_pending").ApprovalID
	if id == "" {
		o.t.FailNow()
	}
	return id
}

// next waits for the one request that is pending.
func (o *org) next() (id string) {
	o.t.Helper()
	Eventually(o.t, "a request is pending", func() bool {
		for a, err := range o.owner.Approvals(o.ctx, "pending", "") {
			id = Must(a, err).Id
		}
		return id != ""
	})
	return id
}

// shown returns what an approver sees.
func (o *org) shown(id string) (text string) {
	for _, detail := range Must(o.owner.Approval(o.ctx, id)).Details {
		text += detail.Name + ": " + detail.Value + "\n"
	}
	return text
}

func (o *org) database() *pgx.Conn {
	conn := Must(dev.Database(o.ctx))
	o.t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// records returns the org's so far, one on each line.
func (o *org) records() string { return o.cli("", "audit", "export") }

func (o *org) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env = append(os.Environ(), "HUTCH_URL="+dev.URL, "HUTCH_API_KEY="+o.key, "HUTCH_TOKEN="+o.token)
	return cmd
}

// cli returns what a command prints, and its exit status unless that is zero.
func (o *org) cli(stdin string, args ...string) string {
	cmd := o.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return string(out) + err.Error()
	}
	return string(out)
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			t.Errorf("%q is in …%.500s", part, text[max(0, i-300):])
		}
	}
}

// meanwhile starts a call, and returns what waits for its error.
func meanwhile(call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error { return <-result }
}
