package identity

import (
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/limits"
	hutch "hutch.dev/hutch/sdk/go"
)

type login struct {
	code string
	// wait returns what the terminal gets.
	wait func() (string, error)
}

func startLogin(t *testing.T, extraScopes ...string) login {
	var token string
	var err error
	shown, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer close(shown)
		token, err = hutch.Login(t.Context(), hutch.Config{URL: mailless.url}, hutch.LoginOptions{
			Name: t.Name(), ExtraScopes: extraScopes, Show: func(_, code string) { shown <- code },
		})
	}()
	t.Cleanup(func() { <-done })
	return login{<-shown, func() (string, error) {
		<-done
		return token, err
	}}
}

func TestALoginGetsWhatItsPersonAllows(t *testing.T) {
	t.Parallel()
	o, ctx := newOrg(t), t.Context()
	Must(o.CreateProject(ctx, "work", false))
	plain, wider, refused := startLogin(t), startLogin(t, "approvals.decide"), startLogin(t)
	Refused(t, Err(startLogin(t, "everything").wait()), "invalid_argument")
	Contains(t, newBrowser(t, mailing).get("/cli?code="+plain.code).to(), "/signin?next=%2Fcli")
	Contains(t, o.owner.get("/cli?code="+wider.code).text, "also asks for <strong>approvals.decide", "another network address", o.id+"/work")
	allow := func(l login) int {
		return o.owner.post("/cli", "code", strings.ToLower(l.code), "decision", "allow", "place", o.id+"/work").status
	}
	o.owner.post("/cli", "code", refused.code, "decision", "refuse")
	Equal(t, "answers", []int{allow(plain), allow(plain), allow(wider), allow(refused)}, []int{200, 404, 200, 404})

	Refused(t, Err(refused.wait()), "permission_denied")
	client := Client(t, mailing.url, Must(plain.wait()))
	who := Must(client.WhoAmI(ctx))
	Equal(t, "project and scopes", append(who.Permissions, who.Project), slices.Concat(controlplane.AgentPermissions, []string{"policy.read", "approvals.read", "work"}))
	Contains(t, strings.Join(Must(Client(t, mailing.url, Must(wider.wait())).WhoAmI(ctx)).Permissions, " "), "approvals.decide")
	Equal(t, "a token is still to be had", holds(t, `EXISTS (SELECT FROM logins WHERE name = $1)`, t.Name()), false)
	OK(t, client.Logout(ctx))
	Refused(t, Err(client.WhoAmI(ctx)), "unauthenticated")

	late := startLogin(t)
	for range limits.LoginCodesByAccount.Most {
		o.owner.get("/cli?code=BBBB-BBBB")
	}
	Contains(t, o.owner.get("/cli?code="+late.code).text, "too many wrong login codes")
	sql(t, `UPDATE logins SET expires_at = now() WHERE name = $1`, t.Name())
	Refused(t, Err(late.wait()), "link_invalid")
}
