-- Whoever changes an org's members, roles or projects takes turns, so that what they have checked stays true.
-- name: LockMembers :exec
SELECT pg_advisory_xact_lock(hashtextextended('members ' || @org_id::text, 0));

-- name: GetMember :one
SELECT m.account_id, a.email, m.role, r.permissions, (i.org_id IS NOT NULL)::boolean AS operator
FROM memberships m JOIN accounts a ON a.id = m.account_id
LEFT JOIN roles r ON r.org_id = m.org_id AND r.name = m.custom_role
LEFT JOIN installation i ON i.org_id = m.org_id AND i.operator_id = m.account_id
WHERE m.org_id = @org_id AND @who::text IN (a.email, a.id);

-- name: ListMembers :many
SELECT m.account_id, a.email, coalesce(pm.role, m.role)::text AS role, coalesce(pm.created_at, m.created_at)::timestamptz AS joined_at,
    (SELECT count(*) FROM credentials c WHERE c.org_id = m.org_id AND c.account_id = m.account_id AND c.kind = 'key' AND c.revoked_at IS NULL
        AND coalesce(c.expires_at > now(), true) AND @project::text IN ('', c.project))::integer AS keys
FROM memberships m JOIN accounts a ON a.id = m.account_id
LEFT JOIN project_members pm ON pm.org_id = m.org_id AND pm.account_id = m.account_id AND pm.project = @project::text
WHERE m.org_id = @org_id AND (@project::text = '' OR pm.role IS NOT NULL)
ORDER BY a.email;

-- name: CountTeam :one
SELECT (SELECT count(*) FROM memberships m WHERE m.org_id = $1) AS members,
    (SELECT count(*) FROM invitations i WHERE i.org_id = $1 AND i.expires_at > now()) AS invitations,
    (SELECT count(*) FROM roles r WHERE r.org_id = $1) AS roles,
    (SELECT count(*) FROM projects j WHERE j.org_id = $1) AS projects;

-- name: CountOwners :one
SELECT count(*) AS owners, count(*) FILTER (WHERE confirmed_until(org_id, account_id, NULL) > now()) AS confirmed
FROM memberships WHERE org_id = $1 AND role = 'owner';

-- name: AddMember :exec
INSERT INTO memberships (org_id, account_id, role) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING;

-- name: SetMemberRole :exec
UPDATE memberships SET role = $3 WHERE org_id = $1 AND account_id = $2;

-- name: DeleteMember :exec
DELETE FROM memberships WHERE org_id = $1 AND account_id = $2;

-- name: SetProjectMember :exec
INSERT INTO project_members (org_id, project, account_id, role) VALUES ($1, $2, $3, $4)
ON CONFLICT (org_id, account_id, project) DO UPDATE SET role = excluded.role;

-- name: GetProjectRole :one
SELECT role FROM project_members WHERE org_id = $1 AND project = $2 AND account_id = $3;

-- name: DeleteProjectMember :exec
DELETE FROM project_members WHERE org_id = $1 AND project = $2 AND account_id = $3;

-- Of a key that someone else has rotated since, only the secret that they knew ends.
-- name: RevokeKeysOf :execrows
UPDATE credentials SET revoked_at = CASE WHEN account_id = @account_id THEN now() END, old_expires_at = CASE WHEN old_digest IS NOT NULL THEN least(old_expires_at, now()) END
WHERE org_id = @org_id AND kind = 'key' AND revoked_at IS NULL AND coalesce(expires_at > now(), true) AND @project::text IN ('', project)
  AND (account_id = @account_id OR old_account_id = @account_id AND old_expires_at > now());

-- name: PutInvitation :one
INSERT INTO invitations (id, org_id, email, role, invited_by, expires_at) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (org_id, email) DO UPDATE SET id = excluded.id, role = excluded.role, invited_by = excluded.invited_by, created_at = now(), expires_at = excluded.expires_at
RETURNING *;

-- name: ListInvitations :many
SELECT sqlc.embed(i), a.email AS inviter FROM invitations i JOIN accounts a ON a.id = i.invited_by
WHERE i.org_id = $1 AND i.expires_at > now() ORDER BY i.email;

-- name: ListInvitationsTo :many
SELECT sqlc.embed(i), a.email AS inviter, o.name AS org_name
FROM invitations i JOIN accounts a ON a.id = i.invited_by JOIN orgs o ON o.id = i.org_id
WHERE i.email = @email AND i.expires_at > now() AND @id::text IN ('', i.id) ORDER BY i.created_at DESC LIMIT 100;

-- name: DeleteInvitation :one
DELETE FROM invitations WHERE org_id = @org_id AND @which::text IN (id, email) AND expires_at > now() RETURNING *;

-- name: DropOldInvitations :exec
DELETE FROM invitations WHERE expires_at <= now();

-- name: GetRole :one
SELECT permissions FROM roles WHERE org_id = $1 AND name = $2;

-- name: ListRoles :many
SELECT * FROM roles WHERE org_id = $1 ORDER BY name;

-- name: PutRole :exec
INSERT INTO roles (org_id, name, permissions) VALUES ($1, $2, $3) ON CONFLICT (org_id, name) DO UPDATE SET permissions = excluded.permissions;

-- name: DeleteRole :exec
DELETE FROM roles WHERE org_id = $1 AND name = $2;

-- Each member who can get in, with all that decides in which projects they have a permission.
-- name: ListAudience :many
SELECT a.email, m.role, r.permissions,
    coalesce((SELECT jsonb_agg(jsonb_build_object('project', pm.project, 'role', pm.role, 'permissions', pr.permissions))
        FROM project_members pm LEFT JOIN roles pr ON pr.org_id = pm.org_id AND pr.name = pm.custom_role
        WHERE pm.org_id = m.org_id AND pm.account_id = m.account_id), '[]')::jsonb AS project_roles,
    ARRAY(SELECT j.name FROM projects j WHERE j.org_id = @org_id AND j.open AND j.deleted_at IS NULL ORDER BY j.name)::text[] AS open_projects
FROM memberships m JOIN accounts a ON a.id = m.account_id LEFT JOIN roles r ON r.org_id = m.org_id AND r.name = m.custom_role
WHERE m.org_id = @org_id AND confirmed_until(m.org_id, m.account_id, NULL) > now() ORDER BY m.created_at, a.email;
