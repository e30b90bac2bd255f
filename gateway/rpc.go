package gateway

import (
	"context"
	"math"
	"mime"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/rpcerr"
	api "hutch.dev/hutch/proto/hutch/v1/hutchv1connect"
)

// mountRPC joins each procedure to the control plane's action of the same name.
func (g *gateway) mountRPC(r chi.Router) {
	p, m := g.plane, mounter{g, r}

	unary(m, api.SandboxServiceCreateSandboxProcedure, p.CreateSandbox)
	unary(m, api.SandboxServiceGetSandboxProcedure, p.GetSandbox)
	unary(m, api.SandboxServiceListSandboxesProcedure, p.ListSandboxes)
	unary(m, api.SandboxServiceSetTimeoutProcedure, p.SetTimeout)
	unary(m, api.SandboxServiceTerminateSandboxProcedure, p.TerminateSandbox)
	unary(m, api.SandboxServiceTerminateSandboxesProcedure, p.TerminateSandboxes)
	unary(m, api.SandboxServicePauseSandboxProcedure, p.PauseSandbox)
	unary(m, api.SandboxServicePauseSandboxesProcedure, p.PauseSandboxes)
	unary(m, api.SandboxServiceResumeSandboxProcedure, p.ResumeSandbox)
	unary(m, api.SandboxServiceForkSandboxProcedure, p.ForkSandbox)
	unary(m, api.SandboxServiceRollBackSandboxProcedure, p.RollBackSandbox)
	unary(m, api.SandboxServiceRestoreSandboxProcedure, p.RestoreSandbox)
	unary(m, api.SandboxServiceGetMetricsProcedure, p.GetMetrics)
	unary(m, api.SandboxServiceListTimelineProcedure, p.ListTimeline)

	unary(m, api.SnapshotServiceCreateSnapshotProcedure, p.CreateSnapshot)
	unary(m, api.SnapshotServiceGetSnapshotProcedure, p.GetSnapshot)
	unary(m, api.SnapshotServiceListSnapshotsProcedure, p.ListSnapshots)
	unary(m, api.SnapshotServiceDeleteSnapshotProcedure, p.DeleteSnapshot)

	unary(m, api.WorkspaceServiceCreateWorkspaceProcedure, p.CreateWorkspace)
	unary(m, api.WorkspaceServiceGetWorkspaceProcedure, p.GetWorkspace)
	unary(m, api.WorkspaceServiceListWorkspacesProcedure, p.ListWorkspaces)
	unary(m, api.WorkspaceServiceDeleteWorkspaceProcedure, p.DeleteWorkspace)
	unary(m, api.WorkspaceServiceCommitWorkspaceProcedure, p.CommitWorkspace)
	unary(m, api.WorkspaceServiceListRevisionsProcedure, p.ListRevisions)
	unary(m, api.WorkspaceServiceListRevisionFilesProcedure, p.ListRevisionFiles)
	unary(m, api.WorkspaceServiceDiffRevisionsProcedure, p.DiffRevisions)
	unary(m, api.WorkspaceServiceRestoreRevisionProcedure, p.RestoreRevision)
	unary(m, api.WorkspaceServicePushRevisionProcedure, p.PushRevision)

	unary(m, api.VolumeServiceCreateVolumeProcedure, p.CreateVolume)
	unary(m, api.VolumeServiceGetVolumeProcedure, p.GetVolume)
	unary(m, api.VolumeServiceListVolumesProcedure, p.ListVolumes)
	unary(m, api.VolumeServiceDeleteVolumeProcedure, p.DeleteVolume)

	unary(m, api.ProcessServiceExecProcedure, p.Exec)
	stream(m, api.ProcessServiceStreamExecProcedure, p.StreamExec)
	unary(m, api.ProcessServiceStartProcessProcedure, p.StartProcess)
	stream(m, api.ProcessServiceAttachProcessProcedure, p.AttachProcess)
	unary(m, api.ProcessServiceListProcessesProcedure, p.ListProcesses)
	unary(m, api.ProcessServiceSignalProcessProcedure, p.SignalProcess)
	unary(m, api.ProcessServiceWriteStdinProcedure, p.WriteStdin)
	unary(m, api.ProcessServiceResizeTerminalProcedure, p.ResizeTerminal)

	unary(m, api.FileServiceStatFileProcedure, p.StatFile)
	unary(m, api.FileServiceListFilesProcedure, p.ListFiles)
	unary(m, api.FileServiceMakeDirProcedure, p.MakeDir)
	unary(m, api.FileServiceMoveFileProcedure, p.MoveFile)
	unary(m, api.FileServiceRemoveFileProcedure, p.RemoveFile)
	stream(m, api.FileServiceWatchFilesProcedure, p.WatchFiles)

	unary(m, api.NetworkServiceUpdateNetworkProcedure, p.UpdateNetwork)
	unary(m, api.NetworkServiceListConnectionsProcedure, p.ListConnections)
	unary(m, api.NetworkServiceGetNetworkPolicyProcedure, p.GetNetworkPolicy)
	unary(m, api.NetworkServiceSetNetworkPolicyProcedure, p.SetNetworkPolicy)

	unary(m, api.SecretServicePutSecretProcedure, p.PutSecret)
	unary(m, api.SecretServiceListSecretsProcedure, p.ListSecrets)
	unary(m, api.SecretServiceDeleteSecretProcedure, p.DeleteSecret)
	unary(m, api.SecretServiceConnectSecretProcedure, p.ConnectSecret)
	unary(m, api.SecretServiceDisconnectSecretProcedure, p.DisconnectSecret)
	unary(m, api.SecretServiceLendSecretProcedure, p.LendSecret)
	unary(m, api.SecretServiceWithdrawSecretProcedure, p.WithdrawSecret)

	stream(m, api.TemplateServiceBuildTemplateProcedure, p.BuildTemplate)
	unary(m, api.TemplateServiceGetTemplateProcedure, p.GetTemplate)
	unary(m, api.TemplateServiceListTemplatesProcedure, p.ListTemplates)
	unary(m, api.TemplateServiceTagTemplateProcedure, p.TagTemplate)
	unary(m, api.TemplateServiceDeleteTemplateProcedure, p.DeleteTemplate)

	unary(m, api.PlacementServiceGetPlacementProcedure, p.GetPlacement)
	unary(m, api.PlacementServiceSetMinTierProcedure, p.SetMinTier)

	unary(m, api.CredentialServiceWhoAmIProcedure, p.WhoAmI)
	unary(m, api.CredentialServiceCreateCredentialProcedure, p.CreateCredential)
	unary(m, api.CredentialServiceListCredentialsProcedure, p.ListCredentials)
	unary(m, api.CredentialServiceRevokeCredentialProcedure, p.RevokeCredential)

	unary(m, api.PolicyServiceCheckPolicyProcedure, p.CheckPolicy)
	unary(m, api.PolicyServiceApplyPolicyProcedure, p.ApplyPolicy)
	unary(m, api.PolicyServiceGetPolicyProcedure, p.GetPolicy)
	unary(m, api.PolicyServiceListPoliciesProcedure, p.ListPolicies)
	unary(m, api.PolicyServiceListPolicyVersionsProcedure, p.ListPolicyVersions)
	unary(m, api.PolicyServiceExplainPolicyProcedure, p.ExplainPolicy)
	unary(m, api.PolicyServiceSimulatePolicyProcedure, p.SimulatePolicy)
	unary(m, api.PolicyServiceSuggestPolicyProcedure, p.SuggestPolicy)
	unary(m, api.PolicyServiceListStarterPoliciesProcedure, p.ListStarterPolicies)

	unary(m, api.ApprovalServiceListApprovalsProcedure, p.ListApprovals)
	unary(m, api.ApprovalServiceGetApprovalProcedure, p.GetApproval)
	unary(m, api.ApprovalServiceDecideApprovalProcedure, p.DecideApproval)

	m.mountCode()
	m.mountQuota()
	m.mountOperator()
	m.mountFleet()
	m.mountAudit()
	m.mountSink()
	m.mountSuspension()
}

type mounter struct {
	*gateway
	router chi.Router
}

var options = connect.WithHandlerOptions(
	connect.WithReadMaxBytes(limits.Request),
	// Compressing would cost more than it saves on a fast link.
	connect.WithCompressMinBytes(math.MaxInt),
	connect.WithCodec(protoCodec), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
)

func unary[Req, Res any](m mounter, procedure string, action func(context.Context, controlplane.Actor, *Req) (*Res, error)) {
	m.mount(procedure, "application/json", connect.NewUnaryHandlerSimple(procedure,
		func(ctx context.Context, req *request[Req]) (res *Res, err error) {
			if err = req.err; err == nil {
				res, err = action(req.call(ctx), actor(ctx), &req.message)
			}
			return res, m.public(ctx, err)
		}, options))
}

func stream[Req, Res any](m mounter, procedure string, action func(context.Context, controlplane.Actor, *Req, func(*Res) error) error) {
	m.mount(procedure, "application/connect+json", connect.NewServerStreamHandlerSimple(procedure,
		func(ctx context.Context, req *request[Req], out *connect.ServerStream[Res]) (err error) {
			if err = req.err; err == nil {
				err = action(req.call(ctx), actor(ctx), &req.message, out.Send)
			}
			if err != nil { // The error has it too, but at the stream's end.
				rpcerr.SetRetryAfter(out.ResponseHeader(), fault.From(err))
			}
			return m.public(ctx, err)
		}, options))
}

// mount refuses the two commonest mistakes itself, as Connect would without saying how to mend them.
func (m mounter) mount(procedure, jsonType string, handler http.Handler) {
	streams := jsonType != "application/json"
	// A build ends with its stream, so that one gets all the time that a shutdown has.
	if streams && procedure != api.TemplateServiceBuildTemplateProcedure || procedure == api.ApprovalServiceGetApprovalProcedure {
		handler = httpserve.Stream(handler)
	}
	m.router.Post(procedure, func(w http.ResponseWriter, r *http.Request) {
		kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		format, framed := strings.CutPrefix(strings.TrimPrefix(kind, "application/"), "connect+")
		switch {
		case !strings.HasPrefix(format, "grpc") && (framed != streams || format != "json" && format != "proto"):
			m.refuse(w, r, fault.New(fault.InvalidArgument, "this call doesn't take the content type %.100q", kind).
				Remedy("Send `Content-Type: %s`.", jsonType))
		case r.ContentLength > limits.Request:
			m.refuse(w, r, fault.New(fault.LimitExceeded, "the request is %d bytes; the limit is %d", r.ContentLength, limits.Request))
		default:
			handler.ServeHTTP(w, r)
		}
	})
}
