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
    Exit,
    FileEvent,
    FileInfo,
    Identity,
    Limit,
    ProcessInfo,
    Result,
    SandboxInfo,
)
from ._placement import NodeKind, Placement, PlacementInfo, Tier
from ._process import Output, Process
from ._sandbox import Sandbox

__all__ = [
    "AuthenticationError",
    "Chunk",
    "ConflictError",
    "Credential",
    "Credentials",
    "Exit",
    "FileEvent",
    "FileInfo",
    "Files",
    "HutchError",
    "Identity",
    "InvalidArgumentError",
    "Limit",
    "LimitError",
    "NodeKind",
    "NotFoundError",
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
    "Tier",
    "UnavailableError",
    "Watch",
]
