"""Isolated computers for AI agents.

>>> from hutch import Sandbox
>>> with Sandbox.create() as sb:  # Reads HUTCH_URL and HUTCH_API_KEY.
...     sb.exec("echo hi").stdout
'hi\\n'
"""

from ._credentials import Credentials
from ._errors import (
    AuthenticationError,
    ConflictError,
    HutchError,
    InvalidArgumentError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    PreconditionError,
    UnavailableError,
)
from ._files import Files, Watch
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
    SandboxInfo,
)
from ._network import Connection, Network, NetworkPolicy, NetworkPolicyInfo, Traffic
from ._placement import NodeKind, Placement, PlacementInfo, Tier
from ._process import Output, Process
from ._sandbox import Sandbox
from ._secrets import InlineSecret, OAuthClient, Secret, Secrets
from ._templates import Template, Templates

__all__ = [
    "AuthenticationError",
    "Chunk",
    "ConflictError",
    "Connection",
    "Credential",
    "Credentials",
    "Denial",
    "Exit",
    "FileEvent",
    "FileInfo",
    "Files",
    "HutchError",
    "Identity",
    "InlineSecret",
    "InvalidArgumentError",
    "Limit",
    "LimitError",
    "Network",
    "NetworkPolicy",
    "NetworkPolicyInfo",
    "NetworkRules",
    "NodeKind",
    "NotFoundError",
    "OAuthClient",
    "Output",
    "PermissionDeniedError",
    "Placement",
    "PlacementInfo",
    "PreconditionError",
    "Process",
    "ProcessInfo",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "Secret",
    "Secrets",
    "Template",
    "Templates",
    "Tier",
    "Traffic",
    "UnavailableError",
    "Watch",
]
