package controlplane

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// changeTeam performs a change of an org's members, roles or projects, in its turn. It holds at once on this replica.
func (p *Plane) changeTeam(ctx context.Context, who Actor, a action, change func(context.Context, *db.Queries) error) error {
	a.ofOrg, a.transact = true, func(ctx context.Context, q *db.Queries) error {
		if err := q.LockMembers(ctx, who.orgID); err != nil {
			return err
		}
		// Whoever had the turn before may have demoted them.
		if who.digest != "" {
			row, err := q.FindCredential(ctx, db.FindCredentialParams{Digests: [][]byte{[]byte(who.digest)}, Project: who.asked})
			if err != nil {
				return whenAbsent(err, unauthenticated())
			}
			fresh, err := newActor(row, who.digest)
			if err = cmp.Or(err, who.outdatedBy(fresh)); err != nil {
				return err
			}
		}
		return change(ctx, q)
	}
	err := p.perform(ctx, who, a)
	if err == nil {
		p.actors.clearFor(who)
	}
	return err
}

// checkGrant refuses to hand out, or take away, what who lacks in the org.
func checkGrant(who Actor, permissions []Permission) error {
	if lacking := without(permissions, who.inOrg); len(lacking) > 0 {
		e := fault.New(fault.PermissionDenied, "that role has %s, which you lack", strings.Join(lacking, ", ")).On("the role").
			Because("Nobody grants or takes away more than they have.").Remedy("Ask an owner.")
		if who.kind == KindToken {
			e.Remediation = "A token has only its scopes. If your role has those, use one with them, as from `hutch login --scope`. Otherwise ask an owner."
		}
		return e
	}
	return nil
}

// checkRole refuses a role that doesn't exist, or that who can't grant.
func checkRole(ctx context.Context, q *db.Queries, who Actor, role, project string) error {
	permissions, err := findRole(ctx, q, who.orgID, role)
	return cmp.Or(err, checkRoleIn(who, role, permissions, project))
}

// checkRoleIn counts, in a project, only what holds there.
func checkRoleIn(who Actor, role string, permissions []Permission, project string) error {
	if project == "" {
		return checkGrant(who, permissions)
	} else if role == roleOwner {
		return invalid("a project has no owner").On("the role").Remedy("The role admin allows all that there is to do in one.")
	}
	return checkGrant(who, without(permissions, orgPermissions))
}

func findMember(ctx context.Context, q *db.Queries, orgID, member string) (db.GetMemberRow, error) {
	if err := checkRequired("the member", normalName(member), limits.Email); err != nil {
		return db.GetMemberRow{}, err
	}
	row, err := q.GetMember(ctx, db.GetMemberParams{OrgID: orgID, Who: normalName(member)})
	return row, whenAbsent(err, fault.New(fault.MemberNotFound, "the org has no member %q", member).On("the member"))
}

// keepAnOwner follows a change of a member, under LockMembers.
func keepAnOwner(ctx context.Context, q *db.Queries, orgID string, was db.GetMemberRow) error {
	count, err := q.CountOwners(ctx, orgID)
	switch {
	case err != nil || was.Role != roleOwner || count.Confirmed > 0:
		return err
	case count.Owners > 0:
		return fault.New(fault.LastOwner, "the org would have no owner who can get in").
			Because("It requires its provider, which has confirmed no other owner lately.").Remedy("Have one sign in through the provider first.")
	}
	return fault.New(fault.LastOwner, "the org would have no owner")
}

func errOperator() error {
	return fault.New(fault.InUse, "the operator stays an owner of the starter org").
		Because("Hutch's own commands act there in their name.").Remedy("Use another org for the team.")
}

// memberAction is in the org, or in a project.
func memberAction(name, member, project string) action {
	a := action{name: name, needs: MembersManage, inputs: details{"member": clip(member)}}
	if project != "" {
		a.needs, a.inputs["project"] = ProjectsManage, clip(project)
	}
	return a
}

// ListMembers returns the org's members, or those who have been added to a project.
func (p *Plane) ListMembers(ctx context.Context, who Actor, req *hutchv1.ListMembersRequest) (*hutchv1.ListMembersResponse, error) {
	project, res := normalName(req.Project), &hutchv1.ListMembersResponse{}
	_, elsewhere := p.inProject(ctx, who, project)
	manages := who.Can(memberAction("", "", project).needs)
	return answer(res, p.perform(ctx, who, action{
		name: "member.list", needs: MembersRead, ofOrg: true, invalid: elsewhere,
		intend: func(ctx context.Context, q *db.Queries) error {
			rows, err := q.ListMembers(ctx, db.ListMembersParams{OrgID: who.orgID, Project: project})
			for _, r := range rows {
				if !manages {
					r.Keys = 0
				}
				res.Members = append(res.Members, &hutchv1.Member{AccountId: r.AccountID, Email: r.Email, Role: r.Role, JoinedAt: timestamppb.New(r.JoinedAt), Keys: r.Keys})
			}
			return err
		},
	}))
}

// SetMember changes a member's role in the org, or gives them one in a project.
func (p *Plane) SetMember(ctx context.Context, who Actor, req *hutchv1.SetMemberRequest) (*hutchv1.SetMemberResponse, error) {
	role, project := normalName(req.Role), normalName(req.Project)
	a := memberAction("member.set_role", req.Member, project)
	a.inputs["role"] = clip(role)
	return answer(&hutchv1.SetMemberResponse{}, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		m, err := findMember(ctx, q, who.orgID, req.Member)
		if err = cmp.Or(err, checkRole(ctx, q, who, role, project)); err != nil {
			return err
		} else if project != "" {
			if _, err := checkProjectRole(ctx, q, who, project, m); err != nil {
				return err
			}
			return q.SetProjectMember(ctx, db.SetProjectMemberParams{OrgID: who.orgID, Project: project, AccountID: m.AccountID, Role: role})
		}
		if err := checkGrant(who, permissionsOf(m.Role, m.Permissions)); err != nil {
			return err
		}
		return setRole(ctx, q, who.orgID, m, role)
	}))
}

func setRole(ctx context.Context, q *db.Queries, orgID string, m db.GetMemberRow, role string) error {
	if m.Operator && role != roleOwner {
		return errOperator()
	}
	return cmp.Or(q.SetMemberRole(ctx, db.SetMemberRoleParams{OrgID: orgID, AccountID: m.AccountID, Role: role}), keepAnOwner(ctx, q, orgID, m))
}

// RemoveMember takes a person out of the org, or out of a project.
func (p *Plane) RemoveMember(ctx context.Context, who Actor, req *hutchv1.RemoveMemberRequest) (*hutchv1.RemoveMemberResponse, error) {
	return p.removeMember(ctx, who, memberAction("member.remove", req.Member, normalName(req.Project)), req)
}

// LeaveOrg takes who out of one of their orgs. That needn't be the present one, as its provider may keep them from entering.
func (p *Plane) LeaveOrg(ctx context.Context, who Actor, orgID string, revokeKeys bool) error {
	if orgID == "" || orgID != who.orgID {
		if !who.Can(accountManage) || !ids.Valid(orgID) || revokeKeys {
			return noOrg()
		} else if _, err := findMember(ctx, p.queries, orgID, who.accountID); fault.Is(err, fault.MemberNotFound) {
			return noOrg()
		}
		who = Actor{kind: who.kind, id: who.sessionID, orgID: orgID, accountID: who.accountID, permissions: []Permission{accountLeave}, inOrg: AllPermissions}
	}
	_, err := p.removeMember(ctx, who, action{name: "member.leave", needs: accountLeave, inputs: details{}}, &hutchv1.RemoveMemberRequest{Member: who.accountID, RevokeKeys: revokeKeys})
	return err
}

func (p *Plane) removeMember(ctx context.Context, who Actor, a action, req *hutchv1.RemoveMemberRequest) (*hutchv1.RemoveMemberResponse, error) {
	project, res := normalName(req.Project), &hutchv1.RemoveMemberResponse{}
	a.inputs["revoke_keys"] = req.RevokeKeys
	return answer(res, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		m, err := findMember(ctx, q, who.orgID, req.Member)
		switch {
		case err != nil:
		case project != "":
			err = removeFromProject(ctx, q, who, project, m)
		case m.Operator:
			err = errOperator()
		default:
			if err = checkGrant(who, permissionsOf(m.Role, m.Permissions)); err == nil {
				err = cmp.Or(q.DeleteMember(ctx, db.DeleteMemberParams{OrgID: who.orgID, AccountID: m.AccountID}), keepAnOwner(ctx, q, who.orgID, m))
			}
		}
		if err != nil || !req.RevokeKeys {
			return err
		}
		count, err := q.RevokeKeysOf(ctx, db.RevokeKeysOfParams{OrgID: who.orgID, AccountID: m.AccountID, Project: project})
		res.RevokedKeys = int32(count)
		return err
	}))
}

// checkProjectRole refuses to take away a member's role in a project, if who couldn't grant it. It says whether they have one.
func checkProjectRole(ctx context.Context, q *db.Queries, who Actor, project string, m db.GetMemberRow) (added bool, err error) {
	if err := checkProject(ctx, q, who.orgID, project); err != nil {
		return false, err
	}
	role, err := q.GetProjectRole(ctx, db.GetProjectRoleParams{OrgID: who.orgID, Project: project, AccountID: m.AccountID})
	if err != nil {
		return false, whenAbsent(err, nil)
	}
	return true, checkRole(ctx, q, who, role, project)
}

func removeFromProject(ctx context.Context, q *db.Queries, who Actor, project string, m db.GetMemberRow) error {
	if added, err := checkProjectRole(ctx, q, who, project, m); err != nil || !added {
		return cmp.Or[error](err, fault.New(fault.MemberNotFound, "%s has not been added to %s", m.Email, project))
	}
	return q.DeleteProjectMember(ctx, db.DeleteProjectMemberParams{OrgID: who.orgID, Project: project, AccountID: m.AccountID})
}
