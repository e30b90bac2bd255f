package gateway

import api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"

func (m mounter) mountOrg() {
	p := m.plane
	unary(m, api.CredentialServiceRotateCredentialProcedure, p.RotateCredential)
	unary(m, api.CredentialServiceCreateSandboxTokenProcedure, p.CreateSandboxToken)

	unary(m, api.OrgServiceRenameOrgProcedure, p.RenameOrg)
	unary(m, api.OrgServiceTransferOrgProcedure, p.TransferOrg)
	unary(m, api.OrgServiceDeleteOrgProcedure, p.DeleteOrg)
	unary(m, api.OrgServiceListMembersProcedure, p.ListMembers)
	unary(m, api.OrgServiceSetMemberProcedure, p.SetMember)
	unary(m, api.OrgServiceRemoveMemberProcedure, p.RemoveMember)
	unary(m, api.OrgServiceInviteProcedure, p.Invite)
	unary(m, api.OrgServiceListInvitationsProcedure, p.ListInvitations)
	unary(m, api.OrgServiceWithdrawInvitationProcedure, p.WithdrawInvitation)
	unary(m, api.OrgServiceListRolesProcedure, p.ListRoles)
	unary(m, api.OrgServiceCreateRoleProcedure, p.CreateRole)
	unary(m, api.OrgServiceUpdateRoleProcedure, p.UpdateRole)
	unary(m, api.OrgServiceDeleteRoleProcedure, p.DeleteRole)
	unary(m, api.OrgServiceListProjectsProcedure, p.ListProjects)
	unary(m, api.OrgServiceCreateProjectProcedure, p.CreateProject)
	unary(m, api.OrgServiceUpdateProjectProcedure, p.UpdateProject)
	unary(m, api.OrgServiceDeleteProjectProcedure, p.DeleteProject)
}
