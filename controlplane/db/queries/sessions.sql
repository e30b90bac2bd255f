-- name: InsertSession :exec
INSERT INTO sessions (id, account_id, digest, org_id, method, address, user_agent, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: FindSession :one
SELECT sqlc.embed(s), a.email, (a.email_verified_at IS NOT NULL)::boolean AS verified
FROM sessions s JOIN accounts a ON a.id = s.account_id WHERE s.digest = ANY (@digests::bytea[]) AND s.expires_at > now();

-- name: TouchSession :exec
UPDATE sessions SET last_used_at = now() WHERE id = $1 AND set_config('synchronous_commit', 'off', true) IS NOT NULL;

-- Its credentials are revoked too, as a replica of an earlier Hutch goes by those.
-- name: DeleteSession :one
WITH revoked AS (UPDATE credentials c SET revoked_at = now() WHERE c.session_id = @id::text AND c.account_id = @account_id)
DELETE FROM sessions s WHERE s.id = @id::text AND s.account_id = @account_id RETURNING s.id;

-- name: DropOldSessions :exec
DELETE FROM sessions WHERE expires_at <= now();

-- Oldest first, with the digest of the session's credential in each that it has entered.
-- name: ListSessionOrgs :many
SELECT o.id, o.name, m.role, r.permissions, c.digest
FROM memberships m
JOIN orgs o ON o.id = m.org_id AND o.deleted_at IS NULL
LEFT JOIN roles r ON r.org_id = m.org_id AND r.name = m.custom_role
LEFT JOIN credentials c ON c.session_id = @session_id::text AND c.org_id = m.org_id
WHERE m.account_id = @account_id AND m.org_id = coalesce(sqlc.narg(only_org)::text, m.org_id)
ORDER BY m.created_at, o.id;

-- Its digest has no version byte, so no secret leads to it.
-- name: EnterOrg :one
INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, session_id)
SELECT @id::text, m.org_id, 'default', 'session', m.account_id, '', '', '\x00'::bytea || convert_to(@id::text, 'UTF8'), @session_id::text
FROM memberships m WHERE m.org_id = @org_id AND m.account_id = @account_id FOR KEY SHARE
ON CONFLICT (session_id, org_id) WHERE session_id IS NOT NULL DO UPDATE SET name = ''
RETURNING digest;

-- Where a sandbox or a request for approval is, among a person's orgs.
-- name: Locate :one
SELECT found.org_id, found.project FROM (
    SELECT s.org_id, s.project FROM sandboxes s WHERE s.id = @id UNION ALL SELECT a.org_id, a.project FROM approvals a WHERE a.id = @id
) found JOIN memberships m ON m.org_id = found.org_id AND m.account_id = @account_id LIMIT 1;

-- name: CountAttempt :one
INSERT INTO throttles AS t (key, attempts, ends_at) VALUES (@key, 1, now() + make_interval(secs => @seconds::float8))
ON CONFLICT (key) DO UPDATE SET
    attempts = CASE WHEN t.ends_at <= now() THEN 1 ELSE least(t.attempts, 1000000000) + 1 END,
    ends_at = CASE WHEN t.ends_at <= now() THEN excluded.ends_at ELSE t.ends_at END
RETURNING attempts, ends_at;

-- name: DropOldAttempts :exec
DELETE FROM throttles WHERE ends_at <= now();
