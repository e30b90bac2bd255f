package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func noInvitation() error { return fault.New(fault.InvitationNotFound, "there is no such invitation") }

func invitationMessage(row db.Invitation, inviter string) *hutchv1.Invitation {
	return &hutchv1.Invitation{Id: row.ID, Email: row.Email, Role: row.Role, InvitedBy: applier(inviter), ExpiresAt: timestamppb.New(row.ExpiresAt)}
}

// Invite lets whoever proves an email address join the org. It tells nothing about whether that has an account.
func (p *Plane) Invite(ctx context.Context, who Actor, req *hutchv1.InviteRequest) (*hutchv1.InviteResponse, error) {
	params := db.PutInvitationParams{
		ID: ids.New(), OrgID: who.orgID, Email: normalEmail(req.Email), Role: cmp.Or(normalName(req.Role), "member"),
		InvitedBy: who.accountID, ExpiresAt: time.Now().AddDate(0, 0, limits.InvitationDays),
	}
	res := &hutchv1.InviteResponse{Url: p.config.PublicURL + "/orgs"}
	a := action{
		name: "invitation.create", needs: MembersManage, invalid: checkEmail(params.Email), inputs: details{"id": params.ID, "email": params.Email, "role": clip(params.Role)},
		prepare: func(ctx context.Context) error {
			return p.throttle(ctx, "invitations", who.accountID, limits.InvitationsPerDay, 24*time.Hour)
		},
		act: func(ctx context.Context, results details) error {
			res.NotMailed = p.mailInvitation(ctx, who, params, res.Url)
			results["mailed"] = res.NotMailed == ""
			return nil
		},
	}
	return answer(res, p.changeTeam(ctx, who, a, func(ctx context.Context, q *db.Queries) error {
		if _, err := findMember(ctx, q, who.orgID, params.Email); !fault.Is(err, fault.MemberNotFound) {
			return cmp.Or[error](err, fault.New(fault.NameTaken, "%s is a member already", params.Email).On("the email address").Remedy("Change their role instead."))
		} else if err := checkRole(ctx, q, who, params.Role, ""); err != nil {
			return err
		}
		row, err := q.PutInvitation(ctx, params)
		if res.Invitation = invitationMessage(row, who.email); err != nil {
			return err
		}
		count, err := q.CountTeam(ctx, who.orgID)
		return cmp.Or(err, checkRange("the number of open invitations", count.Invitations, 0, limits.Invitations))
	}))
}

// mailInvitation returns why it sent nothing.
func (p *Plane) mailInvitation(ctx context.Context, who Actor, i db.PutInvitationParams, link string) string {
	mailer := p.config.Mail.Mailer
	if _, printed := mailer.(mail.Printer); mailer == nil {
		return "this installation has no mail server"
	} else if !who.verified && !printed {
		return "your own email address is not confirmed yet"
	} else if p.throttle(ctx, "invitations to an address", i.Email, limits.InvitationMailsPerDay, 24*time.Hour) != nil {
		return "that address has had many invitations today"
	}
	err := mailer.Send(ctx, mail.Message{
		To: []string{i.Email}, ID: i.ID, Subject: "You are invited to an org on Hutch",
		Text: fmt.Sprintf("%s invites you to the org %q on Hutch, with the role %s.\n\nSign in or sign up with this email address, and accept within %d days:\n\n  %s\n\n"+
			"If you don't know them, ignore this mail.\n", cmp.Or(who.email, "The operator"), who.orgName, i.Role, limits.InvitationDays, link),
	})
	if err != nil {
		p.config.Log.WarnContext(ctx, "an invitation was not mailed", "error", err)
		return "the mail server did not take it"
	}
	return ""
}

// ListInvitations returns those of the org that are open.
func (p *Plane) ListInvitations(ctx context.Context, who Actor, _ *hutchv1.ListInvitationsRequest) (*hutchv1.ListInvitationsResponse, error) {
	res := &hutchv1.ListInvitationsResponse{}
	return answer(res, p.perform(ctx, who, action{name: "invitation.list", needs: MembersManage, ofOrg: true, intend: func(ctx context.Context, q *db.Queries) error {
		rows, err := q.ListInvitations(ctx, who.orgID)
		for _, r := range rows {
			res.Invitations = append(res.Invitations, invitationMessage(r.Invitation, r.Inviter))
		}
		return err
	}}))
}

// WithdrawInvitation ends one.
func (p *Plane) WithdrawInvitation(ctx context.Context, who Actor, req *hutchv1.WithdrawInvitationRequest) (*hutchv1.WithdrawInvitationResponse, error) {
	which := normalName(req.Invitation)
	return answer(&hutchv1.WithdrawInvitationResponse{}, p.perform(ctx, who, action{
		name: "invitation.withdraw", needs: MembersManage, ofOrg: true, inputs: details{"invitation": which}, invalid: checkRequired("the invitation", which, limits.Email),
		intend: func(ctx context.Context, q *db.Queries) error {
			_, err := q.DeleteInvitation(ctx, db.DeleteInvitationParams{OrgID: who.orgID, Which: which})
			return whenAbsent(err, noInvitation())
		},
	}))
}

// AnswerInvitation accepts or declines one to who's address, and returns its org. The record is that org's.
func (p *Plane) AnswerInvitation(ctx context.Context, who Actor, id string, accept bool) (orgID string, err error) {
	if !who.Can(accountManage) {
		return "", lacks("answering an invitation", accountManage)
	} else if !who.verified {
		return "", fault.New(fault.EmailUnverified, "your email address is not confirmed yet")
	} else if !ids.Valid(id) {
		return "", noInvitation()
	}
	found, err := p.queries.ListInvitationsTo(ctx, db.ListInvitationsToParams{Email: who.email, ID: id})
	if err != nil || len(found) == 0 {
		return "", cmp.Or(err, noInvitation())
	}
	i := found[0].Invitation
	guest := Actor{kind: who.kind, id: who.sessionID, orgID: i.OrgID, accountID: who.accountID, permissions: []Permission{accountManage}}
	a := action{name: "invitation.decline", needs: accountManage, inputs: details{"id": id, "email": i.Email, "role": i.Role}}
	if accept {
		a.name = "invitation.accept"
	}
	return i.OrgID, p.changeTeam(ctx, guest, a, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.DeleteInvitation(ctx, db.DeleteInvitationParams{OrgID: i.OrgID, Which: id}); err != nil || !accept {
			return whenAbsent(err, noInvitation())
		}
		if err := checkInviter(ctx, q, i.OrgID, i.InvitedBy, i.Role); err != nil {
			return err
		}
		return join(ctx, q, i.OrgID, who.accountID, i.Role)
	})
}

// checkInviter makes an invitation worth only what its maker could grant now.
func checkInviter(ctx context.Context, q *db.Queries, orgID, accountID, role string) error {
	inviter, err := findMember(ctx, q, orgID, accountID)
	if err != nil {
		return err
	}
	maker := Actor{orgID: orgID, inOrg: permissionsOf(inviter.Role, inviter.Permissions)}
	if !slices.Contains(maker.inOrg, MembersManage) || checkRole(ctx, q, maker, role, "") != nil {
		return fault.New(fault.InvitationNotFound, "%s can no longer invite anyone as %s", applier(inviter.Email), role)
	}
	return nil
}

// join leaves a member's role as it is. It runs under LockMembers.
func join(ctx context.Context, q *db.Queries, orgID, accountID, role string) error {
	if err := q.AddMember(ctx, db.AddMemberParams{OrgID: orgID, AccountID: accountID, Role: role}); err != nil {
		return err
	}
	count, err := q.CountTeam(ctx, orgID)
	return cmp.Or(err, checkRange("the number of members", count.Members, 0, limits.Members), checkOrgCount(ctx, q, accountID))
}
