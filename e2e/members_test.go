package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func roleOf(t *testing.T, c *hutch.Client, email string) string {
	t.Helper()
	for _, m := range Must(c.Members(t.Context(), "")) {
		if m.Email == email {
			return m.Role
		}
	}
	return ""
}

func TestAnInvitationIsForWhoeverProvesItsAddress(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, guest, other, ctx := newTeam(t), signUp(t), signUp(t), t.Context()
	OK(t, tm.admin.RenameOrg(ctx, " Acme <b> "))
	invited := Must(tm.admin.Invite(ctx, " "+strings.ToUpper(guest.email)+" ", "Viewer"))
	Equal(t, "shown before the address is proved", strings.Contains(visit(t, guest.cookie, "GET", "/orgs", nil).body, "Acme"), false)
	Contains(t, accept(t, guest, invited).body, "not confirmed")
	tm.verify(guest)
	tm.verify(other)
	Equal(t, "by someone else", accept(t, other, invited).status, 404)
	Contains(t, visit(t, guest.cookie, "GET", "/orgs", nil).body, "Acme &lt;b&gt;")

	OK(t, tm.admin.WithdrawInvitation(ctx, guest.email))
	Equal(t, "withdrawn", accept(t, guest, invited).status, 404)
	invited = Must(tm.admin.Invite(ctx, guest.email, "viewer"))
	Must(tm.conn.Exec(ctx, `UPDATE invitations SET expires_at = now() WHERE id = $1`, invited.Invitation.Id))
	Equal(t, "expired", accept(t, guest, invited).status, 404)
	invited = Must(tm.admin.Invite(ctx, guest.email, "viewer"))
	visit(t, guest.cookie, "POST", "/orgs/decline", url.Values{"id": {invited.Invitation.Id}})
	Equal(t, "declined", accept(t, guest, invited).status, 404)
	Equal(t, "so far", roleOf(t, tm.admin, guest.email), "")

	invited = Must(tm.admin.Invite(ctx, guest.email, "viewer"))
	Equal(t, "accepted, and again", []int{accept(t, guest, invited).status, accept(t, guest, invited).status}, []int{303, 404})
	Equal(t, "role", roleOf(t, tm.admin, guest.email), "viewer")
	Refused(t, Err(tm.admin.Invite(ctx, guest.email, "")), "name_taken")
	Refused(t, Err(tm.admin.Invite(ctx, "no address", "")), "invalid_argument")
	Refused(t, tm.admin.RenameOrg(ctx, "a\r\nBcc: b"), "invalid_argument")

	// It is worth what its maker can grant when it is accepted.
	OK(t, tm.admin.SetMember(ctx, guest.email, "admin", ""))
	invited = Must(clientWith(t, tm.in(t, guest, "default").token).Invite(ctx, other.email, "admin"))
	OK(t, tm.admin.SetMember(ctx, guest.email, "member", ""))
	Contains(t, accept(t, other, invited).body, "can no longer invite")
	OK(t, tm.admin.SetMember(ctx, guest.email, "admin", ""))
	Equal(t, "once they can again", accept(t, other, invited).status, 303)
}

func TestNobodyGrantsMoreThanTheyHave(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	for name, code := range map[string]string{"Owner": "name_taken", " admin ": "name_taken", "аdmin": "invalid_argument", "": "invalid_argument"} {
		Refused(t, Err(tm.admin.CreateRole(ctx, name, "sandbox.read")), code)
	}
	for _, permissions := range [][]string{nil, {"everything"}, {"org.own"}, {"account.manage"}, {"audit.manage"}} {
		Refused(t, Err(tm.admin.CreateRole(ctx, "r", permissions...)), "invalid_argument")
	}
	Must(tm.admin.CreateRole(ctx, "people", "tokens.manage", "members.read", "members.manage", "roles.manage", "projects.manage", " Sandbox.Read"))
	Must(tm.admin.CreateRole(ctx, "strong", "process.exec"))
	manager, administrator := tm.join(t, "people"), tm.join(t, "admin")
	people, admins := clientWith(t, manager.token), clientWith(t, administrator.token)
	Must(people.CreateProject(ctx, "p", false))
	OK(t, tm.admin.SetMember(ctx, administrator.email, "admin", "p"))
	for _, err := range []error{
		people.SetMember(ctx, administrator.email, "billing", "p"), Err(people.RemoveMember(ctx, administrator.email, "p", false)), Err(people.CreateProject(ctx, "q", true)),
		Err(people.CreateRole(ctx, "wider", "sandbox.read", "process.exec")), Err(people.UpdateRole(ctx, "people", "projects.manage", "process.exec")),
		Err(people.UpdateRole(ctx, "strong", "sandbox.read")), people.DeleteRole(ctx, "strong"),
		people.SetMember(ctx, manager.email, "admin", ""), people.SetMember(ctx, manager.email, "member", "p"), Err(people.UpdateProject(ctx, "p", true)),
		people.SetMember(ctx, administrator.email, "billing", ""), Err(people.RemoveMember(ctx, administrator.email, "", false)),
		Err(people.Invite(ctx, "a@example.com", "strong")),
		admins.SetMember(ctx, administrator.email, "owner", ""), admins.SetMember(ctx, tm.email, "admin", ""), Err(admins.RemoveMember(ctx, tm.email, "", false)),
		Err(admins.Invite(ctx, "a@example.com", "owner")),
		Err(clientWith(t, mint(t, tm.token, hutch.Token, "members.manage")).Invite(ctx, "a@example.com", "member")),
	} {
		Refused(t, err, "permission_denied")
	}
	Must(people.CreateRole(ctx, "narrower", "sandbox.read"))
	Must(people.Invite(ctx, "a@example.com", "narrower"))
	OK(t, people.SetMember(ctx, manager.email, "narrower", "p"))
	Refused(t, people.DeleteRole(ctx, "narrower"), "in_use")
	Refused(t, Err(people.CreateRole(ctx, "narrower", "members.read")), "name_taken")
	Refused(t, people.SetMember(ctx, manager.email, "unknown", ""), "role_not_found")

	// What a newer Hutch, or a hand in the database, has put in a role allows nothing.
	Must(tm.conn.Exec(ctx, `UPDATE roles SET permissions = '{tokens.manage,org.own,account.enter,*}' WHERE org_id = $1 AND name = 'people'`, tm.org))
	Must(tm.admin.UpdateRole(ctx, "strong", "files.read"))
	Equal(t, "permissions", Must(people.WhoAmI(ctx)).Permissions, []string{"tokens.manage"})
}

func TestAnOrgAlwaysHasAnOwner(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	Refused(t, tm.admin.SetMember(ctx, tm.email, "admin", ""), "last_owner")
	Refused(t, Err(tm.admin.RemoveMember(ctx, tm.email, "", false)), "last_owner")
	Contains(t, visit(t, tm.cookie, "POST", "/settings/leave", nil).body, "would have no owner")

	heir := tm.join(t, "billing")
	OK(t, tm.admin.TransferOrg(ctx, heir.email))
	Equal(t, "roles", []string{roleOf(t, tm.admin, tm.email), roleOf(t, tm.admin, heir.email)}, []string{"admin", "owner"})
	Refused(t, tm.admin.TransferOrg(ctx, tm.email), "permission_denied")

	// Two owners who leave at once.
	OK(t, clientWith(t, tm.in(t, heir, "default").token).SetMember(ctx, tm.email, "owner", ""))
	var group sync.WaitGroup
	var statuses [2]int
	for i, p := range []*person{tm.person, heir} {
		group.Go(func() { statuses[i] = visit(t, p.cookie, "POST", "/settings/leave", nil).status })
	}
	group.Wait()
	Equal(t, "one left, and one was refused", []int{min(statuses[0], statuses[1]), max(statuses[0], statuses[1])}, []int{303, 409})

	operator := Must(admin.Members(ctx, ""))[0]
	Refused(t, Err(admin.RemoveMember(ctx, operator.AccountId, "", false)), "in_use")
	Refused(t, admin.DeleteOrg(ctx, Must(admin.WhoAmI(ctx)).OrgName), "in_use")
}

func TestRemovingAMemberEndsTheirAccess(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	p, sb := tm.join(t, "member"), Create(t, tm.client, hutch.Options{})
	watch := func(token string, change func()) error {
		for event, err := range clientWith(t, token).Sandbox(sb.ID).Files.Watch(ctx, ".", false) {
			if event.GetType() != "ready" {
				return err
			}
			change()
		}
		return nil
	}
	Refused(t, watch(p.token, func() { OK(t, tm.admin.SetMember(ctx, p.email, "viewer", "")) }), "permission_denied")
	OK(t, tm.admin.SetMember(ctx, p.email, "member", ""))
	Refused(t, watch(p.token, func() { Must(tm.admin.UpdateProject(ctx, "default", false)) }), "permission_denied")
	Must(tm.admin.UpdateProject(ctx, "default", true))

	Contains(t, visit(t, tm.cookie, "GET", "/members?remove="+accountOf(t, tm, p), nil).body, "Also revoke the 1 API key")
	page := func() int { return visit(t, p.cookie, "GET", "/sandboxes?in="+tm.org, nil).status }
	Equal(t, "before", page(), 200)
	Refused(t, watch(p.token, func() { Must(tm.admin.RemoveMember(ctx, p.email, "", false)) }), "unauthenticated")
	Equal(t, "after", page(), 404)
	Equal(t, "a form that names no place", visit(t, p.cookie, "POST", "/volumes", url.Values{"name": {"v"}}).header.Get("Location"), "/orgs")
	Equal(t, "their own org", visit(t, p.cookie, "GET", "/sandboxes", nil).status, 200)
	Must(p.client.WhoAmI(ctx))

	accept(t, p, Must(tm.admin.Invite(ctx, p.email, "")))
	Equal(t, "on joining again", page(), 200)
	Refused(t, Err(clientWith(t, p.token).WhoAmI(ctx)), "unauthenticated")
	Equal(t, "keys revoked", Must(tm.admin.RemoveMember(ctx, p.email, "", true)), 1)
	Refused(t, Err(p.client.WhoAmI(ctx)), "unauthenticated")
	Must(tm.client.WhoAmI(ctx))
}

func TestARequestThatIsHeldOpenGainsNothing(t *testing.T) {
	Parallel(t)
	OnOneRuntime(t)
	tm, ctx := newTeam(t), t.Context()
	p := tm.join(t, "owner")
	// hold returns once the server has taken the token, and asks for the body.
	hold := func(procedure, body string) (finish func() int) {
		conn := Must(net.Dial("tcp", strings.TrimPrefix(baseURL, "http://")))
		fmt.Fprintf(conn, "POST /hutch.v1.%s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			procedure, p.token, len(body))
		answers := bufio.NewReader(conn)
		Equal(t, "first answer", Must(http.ReadResponse(answers, nil)).StatusCode, 100)
		return func() int {
			defer conn.Close()
			fmt.Fprint(conn, body)
			return Must(http.ReadResponse(answers, nil)).StatusCode
		}
	}
	const secret = `{"name": "A", "value": "v", "policy": {"mode": "delivered"}}`
	Equal(t, "while nothing changes", hold("SecretService/PutSecret", secret)(), 200)
	promotion, put := hold("OrgService/SetMember", `{"member": "`+p.email+`", "role": "owner"}`), hold("SecretService/PutSecret", secret)
	OK(t, tm.admin.SetMember(ctx, p.email, "member", ""))
	Equal(t, "once demoted", []any{promotion(), roleOf(t, tm.admin, p.email)}, []any{403, "member"})
	Equal(t, "leaving", visit(t, sessionAlone(p.cookie), "POST", "/orgs/leave", url.Values{"org": {tm.org}}).status, 303)
	Equal(t, "once gone", put(), 401)
	Equal(t, "leaving again", visit(t, sessionAlone(p.cookie), "POST", "/orgs/leave", url.Values{"org": {tm.org}}).status, 404)
}

func accountOf(t *testing.T, tm team, p *person) (id string) {
	OK(t, tm.conn.QueryRow(t.Context(), `SELECT id FROM accounts WHERE email = $1`, p.email).Scan(&id))
	return id
}
