"""Isolated computers for AI agents.

>>> from hutch import Sandbox
>>> with Sandbox.create() as sb:  # Reads HUTCH_URL and HUTCH_API_KEY.
...     sb.exec("echo hi").stdout
'hi\\n'

Each class that makes calls has a twin for asyncio, such as `AsyncSandbox`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._activity import Metrics, RecordedCommand, Sample, TimelineEntry
    from ._approvals import Approval
    from ._async.approvals import AsyncApprovals
    from ._async.audit import AsyncAudit
    from ._async.billing import AsyncBilling
    from ._async.builds import AsyncBuilds
    from ._async.cell import AsyncCodeStream
    from ._async.code import AsyncCodeContext, AsyncCodeContexts
    from ._async.commands import AsyncShell
    from ._async.credentials import AsyncCredentials
    from ._async.files import AsyncFiles, AsyncWatch
    from ._async.forward import AsyncForward
    from ._async.login import AsyncLogin
    from ._async.network import AsyncNetwork, AsyncNetworkPolicy
    from ._async.operator import AsyncOperator
    from ._async.org import AsyncOrg
    from ._async.placement import AsyncPlacement
    from ._async.policies import AsyncPolicies
    from ._async.preview_settings import AsyncPreviewSettings
    from ._async.previews import AsyncPreviews
    from ._async.process import AsyncOutput, AsyncProcess
    from ._async.quotas import AsyncQuotas
    from ._async.sandbox import AsyncSandbox
    from ._async.secrets import AsyncSecrets
    from ._async.sinks import AsyncSinks
    from ._async.snapshots import AsyncSnapshots
    from ._async.sso import AsyncSso
    from ._async.suspensions import AsyncSuspensions
    from ._async.templates import AsyncTemplates
    from ._async.usage import AsyncUsage
    from ._async.volumes import AsyncVolumes
    from ._async.workspaces import AsyncWorkspaces
    from ._audit import AuditEntry, AuditFilter, AuditRecord, AuditStatus, Receipt
    from ._billing import BillingInfo, Invoice, LedgerEntry, SpendingCap, Statement, Subscription, TopUp
    from ._builds import Build, BuildStep
    from ._code import CodeError, CodeEvent, CodeResult, CodeTable, Execution
    from ._credentials import SandboxToken
    from ._errors import (
        ApprovalPendingError,
        AuthenticationError,
        ConflictError,
        HutchError,
        HutchWarning,
        InvalidArgumentError,
        LimitError,
        NotFoundError,
        PermissionDeniedError,
        PreconditionError,
        RateLimitError,
        SuspendedError,
        UnavailableError,
    )
    from ._info import Loss, Move, Pause, SandboxInfo
    from ._joining import JoinToken
    from ._login import PendingLogin
    from ._matching import Outcome
    from ._models import (
        Chunk,
        Credential,
        Denial,
        Exit,
        FileEvent,
        FileInfo,
        Identity,
        Limit,
        NetworkRules,
        ProcessInfo,
        Result,
    )
    from ._network import Connection, NetworkPolicyInfo, Traffic
    from ._nodes import Drain, Node, NodeStatus, StuckSandbox
    from ._operator import (
        AbuseFlag,
        BillingDifference,
        Lifting,
        OrgDetails,
        OrgLimit,
        OrgSummary,
        PlanSummary,
        Reconciliation,
        Sighting,
        SignUp,
        Trace,
    )
    from ._org import Invitation, Member, Project, Role
    from ._placement import NodeKind, PlacementInfo, Tier
    from ._policies import Explanation, Policy, PolicyChange, Ruling, Simulation, Suggestion
    from ._preview_settings import ForwardAuth, PreviewSettingsInfo
    from ._previews import Preview, PreviewLink, Share
    from ._quotas import Quota, QuotaLimit
    from ._revisions import AttachedWorkspace, Change, Commit, GitOutput, Push, Revision, RevisionFile
    from ._secrets import InlineSecret, OAuthClient, Secret
    from ._sinks import Sink, SinkDelivery
    from ._snapshots import Snapshot
    from ._sso import Domain, SsoInfo
    from ._suspensions import Suspension
    from ._sync.approvals import Approvals
    from ._sync.audit import Audit
    from ._sync.billing import Billing
    from ._sync.builds import Builds
    from ._sync.cell import CodeStream
    from ._sync.code import CodeContext, CodeContexts
    from ._sync.commands import Shell
    from ._sync.credentials import Credentials
    from ._sync.files import Files, Watch
    from ._sync.forward import Forward
    from ._sync.login import Login
    from ._sync.network import Network, NetworkPolicy
    from ._sync.operator import Operator
    from ._sync.org import Org
    from ._sync.placement import Placement
    from ._sync.policies import Policies
    from ._sync.preview_settings import PreviewSettings
    from ._sync.previews import Previews
    from ._sync.process import Output, Process
    from ._sync.quotas import Quotas
    from ._sync.sandbox import Sandbox
    from ._sync.secrets import Secrets
    from ._sync.sinks import Sinks
    from ._sync.snapshots import Snapshots
    from ._sync.sso import Sso
    from ._sync.suspensions import Suspensions
    from ._sync.templates import Templates
    from ._sync.usage import Usage
    from ._sync.volumes import Volumes
    from ._sync.workspaces import Workspaces
    from ._templates import Template
    from ._usage import Prices, UsageReport, UsageRow
    from ._volumes import Volume, VolumeMount
    from ._waiting import approval_timeout, rate_timeout
    from ._workspaces import Workspace
else:
    # A name is loaded when it is first used, from where the imports above say.
    def __getattr__(name: str) -> object:
        from importlib import import_module

        from ._names import MODULES

        if name not in MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(MODULES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AbuseFlag",
    "Approval",
    "ApprovalPendingError",
    "Approvals",
    "AsyncApprovals",
    "AsyncAudit",
    "AsyncBilling",
    "AsyncBuilds",
    "AsyncCodeContext",
    "AsyncCodeContexts",
    "AsyncCodeStream",
    "AsyncCredentials",
    "AsyncFiles",
    "AsyncForward",
    "AsyncLogin",
    "AsyncNetwork",
    "AsyncNetworkPolicy",
    "AsyncOperator",
    "AsyncOrg",
    "AsyncOutput",
    "AsyncPlacement",
    "AsyncPolicies",
    "AsyncPreviewSettings",
    "AsyncPreviews",
    "AsyncProcess",
    "AsyncQuotas",
    "AsyncSandbox",
    "AsyncSecrets",
    "AsyncShell",
    "AsyncSinks",
    "AsyncSnapshots",
    "AsyncSso",
    "AsyncSuspensions",
    "AsyncTemplates",
    "AsyncUsage",
    "AsyncVolumes",
    "AsyncWatch",
    "AsyncWorkspaces",
    "AttachedWorkspace",
    "Audit",
    "AuditEntry",
    "AuditFilter",
    "AuditRecord",
    "AuditStatus",
    "AuthenticationError",
    "Billing",
    "BillingDifference",
    "BillingInfo",
    "Build",
    "BuildStep",
    "Builds",
    "Change",
    "Chunk",
    "CodeContext",
    "CodeContexts",
    "CodeError",
    "CodeEvent",
    "CodeResult",
    "CodeStream",
    "CodeTable",
    "Commit",
    "ConflictError",
    "Connection",
    "Credential",
    "Credentials",
    "Denial",
    "Domain",
    "Drain",
    "Execution",
    "Exit",
    "Explanation",
    "FileEvent",
    "FileInfo",
    "Files",
    "Forward",
    "ForwardAuth",
    "GitOutput",
    "HutchError",
    "HutchWarning",
    "Identity",
    "InlineSecret",
    "InvalidArgumentError",
    "Invitation",
    "Invoice",
    "JoinToken",
    "LedgerEntry",
    "Lifting",
    "Limit",
    "LimitError",
    "Login",
    "Loss",
    "Member",
    "Metrics",
    "Move",
    "Network",
    "NetworkPolicy",
    "NetworkPolicyInfo",
    "NetworkRules",
    "Node",
    "NodeKind",
    "NodeStatus",
    "NotFoundError",
    "OAuthClient",
    "Operator",
    "Org",
    "OrgDetails",
    "OrgLimit",
    "OrgSummary",
    "Outcome",
    "Output",
    "Pause",
    "PendingLogin",
    "PermissionDeniedError",
    "Placement",
    "PlacementInfo",
    "PlanSummary",
    "Policies",
    "Policy",
    "PolicyChange",
    "PreconditionError",
    "Preview",
    "PreviewLink",
    "PreviewSettings",
    "PreviewSettingsInfo",
    "Previews",
    "Prices",
    "Process",
    "ProcessInfo",
    "Project",
    "Push",
    "Quota",
    "QuotaLimit",
    "Quotas",
    "RateLimitError",
    "Receipt",
    "Reconciliation",
    "RecordedCommand",
    "Result",
    "Revision",
    "RevisionFile",
    "Role",
    "Ruling",
    "Sample",
    "Sandbox",
    "SandboxInfo",
    "SandboxToken",
    "Secret",
    "Secrets",
    "Share",
    "Shell",
    "Sighting",
    "SignUp",
    "Simulation",
    "Sink",
    "SinkDelivery",
    "Sinks",
    "Snapshot",
    "Snapshots",
    "SpendingCap",
    "Sso",
    "SsoInfo",
    "Statement",
    "StuckSandbox",
    "Subscription",
    "Suggestion",
    "SuspendedError",
    "Suspension",
    "Suspensions",
    "Template",
    "Templates",
    "Tier",
    "TimelineEntry",
    "TopUp",
    "Trace",
    "Traffic",
    "UnavailableError",
    "Usage",
    "UsageReport",
    "UsageRow",
    "Volume",
    "VolumeMount",
    "Volumes",
    "Watch",
    "Workspace",
    "Workspaces",
    "approval_timeout",
    "rate_timeout",
]
