// Package audit tests the audit trail and receipts through the whole product. Each test has an org of its own.
package audit

import (
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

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

type org struct {
	t                     *testing.T
	id, email, key, token string
	agent, person         *hutch.Client
	browser               *http.Client
}

func newOrg(t *testing.T) *org {
	t.Parallel()
	o := &org{t: t, email: strings.ToLower(rand.Text()) + "@example.com"}
	o.key, o.token, o.browser = SignUp(t, dev.URL, o.email, "")
	o.agent, o.person = Client(t, dev.URL, o.key), Client(t, dev.URL, o.token)
	o.id = Must(o.agent.WhoAmI(t.Context())).OrgId
	return o
}

// run returns all that hutch prints. Without env, it knows of no server.
func run(t *testing.T, wantCode int, env []string, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Env, cmd.Stdin = append([]string{"TZ=UTC"}, env...), strings.NewReader(stdin)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("%v: %v\n%.3000s", args, cmd.ProcessState, out)
	}
	return string(out)
}

func (o *org) hutch(wantCode int, args ...string) string {
	o.t.Helper()
	return run(o.t, wantCode, []string{"HUTCH_URL=" + dev.URL, "HUTCH_API_KEY=" + o.key, "HUTCH_TOKEN=" + o.token}, "", args...)
}

func (o *org) search(f hutch.AuditFilter) (all []*hutch.AuditEntry) {
	o.t.Helper()
	for e, err := range o.person.SearchAudit(o.t.Context(), f) {
		OK(o.t, err)
		all = append(all, e)
	}
	return all
}

// meddle runs a statement about the org as someone who has the database, and gets past its triggers.
func (o *org) meddle(sql string) {
	conn := Must(dev.Database(o.t.Context()))
	defer conn.Close(o.t.Context())
	Must(conn.Exec(o.t.Context(), `SET session_replication_role = replica`))
	Must(conn.Exec(o.t.Context(), sql, o.id))
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "saved")
	OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
