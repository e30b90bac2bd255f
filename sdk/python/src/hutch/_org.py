"""An org's people, roles and projects."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ._errors import HutchWarning, invalid
from ._models import _time
from ._transport import Message, Transport


@dataclass(frozen=True)
class Member:
    account_id: str
    email: str
    role: str
    joined_at: datetime
    keys: int
    """The working keys that they made, if the caller can remove them."""


@dataclass(frozen=True)
class Invitation:
    id: str
    email: str
    role: str
    invited_by: str
    expires_at: datetime

    @classmethod
    def _parse(cls, m: Message) -> Invitation:
        return cls(m["id"], m["email"], m["role"], m["invitedBy"], _time(m["expiresAt"]))


@dataclass(frozen=True)
class Role:
    name: str
    permissions: list[str]
    built_in: bool

    @classmethod
    def _parse(cls, m: Message) -> Role:
        return cls(m["name"], m["permissions"], m["builtIn"])


@dataclass(frozen=True)
class Project:
    name: str
    open: bool
    """Every member of the org works in it."""
    created_at: datetime

    @classmethod
    def _parse(cls, m: Message) -> Project:
        return cls(m["name"], m["open"], _time(m["createdAt"]))


class Org:
    """Manages the org of a personal token, from HUTCH_TOKEN by default. A member is named by email address."""

    def __init__(self, *, url: str | None = None, api_key: str | None = None) -> None:
        self._transport = Transport.as_person(url, api_key)

    def _call(self, procedure: str, **message: object) -> Message:
        # To the API, an empty project means the whole org.
        if message.get("project") == "":
            raise invalid("project is empty", "Name one, or pass None for the org.")
        return self._transport.call(f"OrgService/{procedure}", message)

    def rename(self, name: str) -> None:
        self._call("RenameOrg", name=name)

    def transfer(self, member: str) -> None:
        """Makes the member an owner, and the caller an admin."""
        self._call("TransferOrg", member=member)

    def delete(self, name: str) -> None:
        """Ends the org's sandboxes and shreds its data, if it has that name. It can't be undone."""
        self._call("DeleteOrg", name=name)

    def members(self, *, project: str | None = None) -> list[Member]:
        """Returns the org's, or those who have been added to a project."""
        found = self._call("ListMembers", project=project)["members"]
        return [Member(m["accountId"], m["email"], m["role"], _time(m["joinedAt"]), m["keys"]) for m in found]

    def set_member(self, member: str, role: str, *, project: str | None = None) -> None:
        """Changes their role in the org, or gives them one in a project."""
        self._call("SetMember", member=member, role=role, project=project)

    def remove_member(self, member: str, *, project: str | None = None, revoke_keys: bool = False) -> int:
        """Takes them out of the org or of a project, and returns how many of their keys it has revoked."""
        return int(self._call("RemoveMember", member=member, project=project, revokeKeys=revoke_keys)["revokedKeys"])

    def invite(self, email: str, role: str = "member") -> Invitation:
        """Lets whoever proves the address join. If no mail could be sent, that is a `HutchWarning`."""
        m = self._call("Invite", email=email, role=role)
        if m["notMailed"]:
            warnings.warn(f"No mail was sent, as {m['notMailed']}. They accept at {m['url']}", HutchWarning, 2)
        return Invitation._parse(m["invitation"])

    def invitations(self) -> list[Invitation]:
        return [Invitation._parse(m) for m in self._call("ListInvitations")["invitations"]]

    def withdraw_invitation(self, invitation: str) -> None:
        """Ends one, by its id or its email address."""
        self._call("WithdrawInvitation", invitation=invitation)

    def roles(self) -> list[Role]:
        return [Role._parse(m) for m in self._call("ListRoles")["roles"]]

    def create_role(self, name: str, permissions: Sequence[str]) -> Role:
        return Role._parse(self._call("CreateRole", name=name, permissions=permissions))

    def update_role(self, name: str, permissions: Sequence[str]) -> Role:
        """Replaces its permissions, for all who have it."""
        return Role._parse(self._call("UpdateRole", name=name, permissions=permissions))

    def delete_role(self, name: str) -> None:
        self._call("DeleteRole", name=name)

    def projects(self) -> list[Project]:
        """Returns those that the caller can work in."""
        return [Project._parse(m) for m in self._call("ListProjects")["projects"]]

    def create_project(self, name: str, *, open: bool = False) -> Project:
        return Project._parse(self._call("CreateProject", name=name, open=open))

    def update_project(self, name: str, *, open: bool) -> Project:
        return Project._parse(self._call("UpdateProject", name=name, open=open))

    def delete_project(self, name: str) -> None:
        """Removes one that holds no work, and revokes its keys and tokens."""
        self._call("DeleteProject", name=name)
