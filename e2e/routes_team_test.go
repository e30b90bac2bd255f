package e2e

import "maps"

// A route that would end the org's part in the test is sent what it refuses after its check of the permission.
// The tests of orgs and members carry those out, and the open routes here, which anybody may use on their own account.
func init() {
	const org, credentials = "POST /hutch.v1.OrgService/", "POST /hutch.v1.CredentialService/"
	maps.Copy(apiRoutes, map[string]route{
		credentials + "RotateCredential":   {needs: "keys.manage", grants: true, own: true, names: true, body: `{"kind": "key", "id": "$KEY"}`},
		credentials + "CreateSandboxToken": {needs: "sandbox.read", names: true, body: `{"sandboxId": "$SANDBOX"}`},

		org + "RenameOrg":          {needs: "org.manage", body: `{"name": "renamed"}`},
		org + "TransferOrg":        {needs: "org.own", refusal: "member_not_found", body: `{"member": "nobody@example.com"}`},
		org + "DeleteOrg":          {needs: "org.own", refusal: "invalid_argument", body: `{"name": "another"}`},
		org + "ListMembers":        {needs: "members.read", body: `{}`},
		org + "SetMember":          {needs: "members.manage", grants: true, names: true, body: `{"member": "$MEMBER", "role": "billing"}`},
		org + "RemoveMember":       {needs: "members.manage", grants: true, names: true, body: `{"member": "$MEMBER"}`},
		org + "Invite":             {needs: "members.manage", grants: true, body: `{"email": "new@example.com"}`},
		org + "ListInvitations":    {needs: "members.manage", body: `{}`},
		org + "WithdrawInvitation": {needs: "members.manage", names: true, body: `{"invitation": "$SPARE@example.com"}`},
		org + "ListRoles":          {needs: "members.read", body: `{}`},
		org + "CreateRole":         {needs: "roles.manage", grants: true, body: `{"name": "new", "permissions": ["sandbox.read"]}`},
		org + "UpdateRole":         {needs: "roles.manage", grants: true, names: true, body: `{"name": "$SPARE", "permissions": ["files.read"]}`},
		org + "DeleteRole":         {needs: "roles.manage", grants: true, names: true, body: `{"name": "$SPARE"}`},
		org + "ListProjects":       {needs: "members.read", body: `{}`},
		org + "CreateProject":      {needs: "projects.manage", body: `{"name": "new"}`},
		org + "UpdateProject":      {needs: "projects.manage", grants: true, names: true, body: `{"name": "$SPARE", "open": true}`},
		org + "DeleteProject":      {needs: "projects.manage", names: true, body: `{"name": "$SPARE"}`},
	})
	maps.Copy(pageRoutes, map[string]route{
		"POST /keys/{id}/rotate":          {needs: "keys.manage", own: true, names: true, path: "/keys/$KEY/rotate"},
		"POST /tokens/{id}/rotate":        {needs: "tokens.manage", own: true, names: true, path: "/tokens/$TOKEN/rotate"},
		"GET /members":                    {needs: "members.read"},
		"POST /members/role":              {needs: "members.manage", names: true, body: "member=$MEMBER&role=billing"},
		"POST /members/remove":            {needs: "members.manage", names: true, body: "member=$MEMBER"},
		"POST /invitations":               {needs: "members.manage", body: "email=other@example.com"},
		"POST /invitations/withdraw":      {needs: "members.manage", names: true, body: "invitation=$SPARE@example.com"},
		"GET /roles":                      {needs: "members.read"},
		"POST /roles":                     {needs: "roles.manage", body: "name=other&permission=sandbox.read"},
		"POST /roles/update":              {needs: "roles.manage", names: true, body: "name=$SPARE&permission=files.read"},
		"POST /roles/delete":              {needs: "roles.manage", names: true, body: "name=$SPARE"},
		"GET /projects":                   {needs: "members.read"},
		"POST /projects":                  {needs: "projects.manage", body: "name=another"},
		"GET /projects/{project}":         {needs: "members.read", names: true, path: "/projects/$PROJECT"},
		"POST /projects/{project}":        {needs: "projects.manage", names: true, path: "/projects/$SPARE", body: "open=on"},
		"POST /projects/{project}/role":   {needs: "projects.manage", names: true, path: "/projects/$SPARE/role", body: "member=$MEMBER&role=member"},
		"POST /projects/{project}/remove": {needs: "projects.manage", names: true, path: "/projects/$SPARE/remove", body: "member=$MEMBER"},
		"POST /projects/{project}/delete": {needs: "projects.manage", names: true, path: "/projects/$SPARE/delete"},
		"GET /orgs":                       {},
		"GET /settings":                   {},
		"POST /settings/name":             {needs: "org.manage", body: "name=renamed"},
		"POST /settings/transfer":         {needs: "org.own", refusal: "member_not_found", body: "member=nobody@example.com"},
		"POST /settings/delete":           {needs: "org.own", refusal: "invalid_argument", body: "confirm=another"},
	})
	openRoutes = append(openRoutes, "POST /orgs", "POST /orgs/accept", "POST /orgs/decline", "POST /orgs/leave", "POST /settings/leave")
}
