package e2e

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

// team is an org, and its owner.
type team struct {
	*person
	org   string
	admin *hutch.Client
	conn  *pgx.Conn
}

func newTeam(t *testing.T) team {
	p := signUp(t)
	owner := clientWith(t, p.token)
	return team{p, Must(owner.WhoAmI(t.Context())).OrgId, owner, database(t)}
}

// verify stands in for the link in a mail, which the tests of sign-up follow.
func (tm team) verify(p *person) {
	Must(tm.conn.Exec(context.Background(), `UPDATE accounts SET email_verified_at = now() WHERE email = $1`, p.email))
}

// join invites a new person, who accepts. They come back as they are in the org's default project.
func (tm team) join(t *testing.T, role string) *person {
	t.Helper()
	p := signUp(t)
	tm.verify(p)
	Equal(t, "accepting", accept(t, p, Must(tm.admin.Invite(t.Context(), p.email, role))).status, 303)
	return tm.in(t, p, "default")
}

func accept(t *testing.T, p *person, invited *hutch.Invited) response {
	return visit(t, p.cookie, "POST", "/orgs/accept", url.Values{"id": {invited.Invitation.Id}})
}

// in returns the person with a cookie that leads to a project, and with a token and a key of it, if they can make those.
func (tm team) in(t *testing.T, p *person, project string) *person {
	t.Helper()
	there := &person{email: p.email, cookie: sessionAlone(p.cookie) + "; hutch_place=" + tm.org + "/" + project}
	var scopes []string
	for _, match := range offeredScope.FindAllStringSubmatch(visit(t, there.cookie, "GET", "/tokens", nil).body, -1) {
		scopes = append(scopes, match[1])
	}
	there.token = shownSecret.FindString(visit(t, there.cookie, "POST", "/tokens", url.Values{"name": {"t"}, "scope": scopes}).body)
	if slices.Contains(scopes, controlplane.KeysManage) {
		there.key = mint(t, there.token, hutch.Key)
		there.client = clientWith(t, there.key)
	}
	return there
}

func mint(t *testing.T, token string, kind hutch.Kind, scopes ...string) string {
	t.Helper()
	_, secret, err := clientWith(t, token).CreateCredential(t.Context(), kind, hutch.CredentialOptions{Name: "n", Scopes: scopes})
	OK(t, err)
	return secret
}

func sessionAlone(cookie string) string {
	session, _, _ := strings.Cut(cookie, ";")
	return session
}

var offeredScope = regexp.MustCompile(`name="scope" value="([a-z.]+)"`)
