-- name: InsertCredential :one
INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, scopes, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
RETURNING *;

-- All that makes an actor, in the credential's own project unless another is named. The digests are of one secret.
-- name: FindCredential :one
WITH wanted AS MATERIALIZED (SELECT original_digest(@digests::bytea[])::bytea AS digest)
SELECT sqlc.embed(c), (SELECT w.digest FROM wanted w)::bytea AS original,
    (SELECT coalesce(d.digest, w.digest) FROM wanted w LEFT JOIN moved_digests d ON d.original = w.digest)::bytea AS latest,
    o.name AS org_name, o.min_tier, o.template_min_tiers, o.policy_epoch, o.plan, o.overrides,
    (SELECT coalesce(jsonb_agg(jsonb_build_object('ID', u.id, 'OrgID', u.org_id, 'KeyID', u.key_id, 'Kind', u.kind, 'Reason', u.reason,
        'CreatedAt', u.created_at, 'DeleteAt', u.delete_at, 'DeletedAt', u.deleted_at)), '[]')
        FROM suspensions u WHERE (u.org_id = c.org_id OR u.org_id IS NULL) AND u.lifted_at IS NULL)::jsonb AS suspensions,
    a.operator, a.email, (a.email_verified_at IS NOT NULL)::boolean AS verified, s.expires_at AS session_expires_at, s.org_id AS session_org_id,
    (CASE WHEN c.kind IN ('token', 'session') THEN confirmed_until(c.org_id, c.account_id, c.session_id) ELSE '9999-01-01' END)::timestamptz AS confirmed_until,
    m.role, r.permissions AS role_permissions, j.name AS project, j.open, pm.role AS project_role, pr.permissions AS project_permissions
FROM credentials c
JOIN orgs o ON o.id = c.org_id AND o.deleted_at IS NULL
JOIN accounts a ON a.id = c.account_id
LEFT JOIN sessions s ON s.id = c.session_id
LEFT JOIN memberships m ON m.org_id = c.org_id AND m.account_id = c.account_id
LEFT JOIN roles r ON r.org_id = c.org_id AND r.name = m.custom_role
LEFT JOIN projects j ON j.org_id = c.org_id AND j.name = coalesce(nullif(@project::text, ''), c.project) AND j.deleted_at IS NULL
LEFT JOIN project_members pm ON pm.org_id = c.org_id AND pm.account_id = c.account_id AND pm.project = j.name
LEFT JOIN roles pr ON pr.org_id = c.org_id AND pr.name = pm.custom_role
WHERE c.digest = (SELECT w.digest FROM wanted w) OR c.old_digest = (SELECT w.digest FROM wanted w);

-- Needn't wait for the disk, or for whoever is changing the row.
-- name: TouchCredential :exec
UPDATE credentials SET last_used_at = now()
WHERE id = (SELECT c.id FROM credentials c WHERE c.org_id = $1 AND c.id = $2 FOR NO KEY UPDATE SKIP LOCKED)
  AND set_config('synchronous_commit', 'off', true) IS NOT NULL;

-- Keys belong to their project, and tokens to their person.
-- name: ListCredentials :many
SELECT sqlc.embed(c), a.email FROM credentials c JOIN accounts a ON a.id = c.account_id
WHERE c.org_id = @org_id AND c.kind = @kind AND CASE c.kind WHEN 'key' THEN c.project = @project ELSE c.account_id = @account_id END
  AND (c.created_at, c.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY c.created_at DESC, c.id DESC LIMIT @page_size;

-- name: RevokeCredential :one
UPDATE credentials SET revoked_at = coalesce(revoked_at, now())
WHERE org_id = @org_id AND id = @id AND kind = @kind AND CASE kind WHEN 'key' THEN project = @project ELSE account_id = @account_id END
RETURNING *;

-- name: LockCredential :one
SELECT * FROM credentials
WHERE org_id = @org_id AND id = @id AND kind = @kind AND CASE kind WHEN 'key' THEN project = @project ELSE account_id = @account_id END
FOR UPDATE;

-- name: RotateCredential :one
UPDATE credentials SET digest = @digest, prefix = @prefix, account_id = @account_id,
    old_digest = digest, old_account_id = account_id, old_expires_at = @old_expires_at
WHERE org_id = @org_id AND id = @id
RETURNING *;

-- name: GetCredential :one
SELECT * FROM credentials WHERE org_id = $1 AND id = $2;

-- Of a sandbox, the credential that created it.
-- name: NameActors :many
SELECT wanted.id::text AS id, c.kind, c.name, a.email
FROM unnest(@ids::text[]) AS wanted (id)
JOIN credentials c ON c.org_id = @org_id AND c.id = coalesce((SELECT s.created_by FROM sandboxes s WHERE s.org_id = @org_id AND s.id = wanted.id), wanted.id)
JOIN accounts a ON a.id = c.account_id;
