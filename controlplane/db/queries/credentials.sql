-- name: InsertCredential :one
INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest, scopes, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
RETURNING *;

-- name: FindCredential :one
SELECT sqlc.embed(c), o.name AS org_name, o.min_tier, o.template_min_tiers, o.policy_epoch, a.email, m.role
FROM credentials c
JOIN orgs o ON o.id = c.org_id
JOIN accounts a ON a.id = c.account_id
LEFT JOIN memberships m ON m.org_id = c.org_id AND m.account_id = c.account_id
WHERE c.digest = $1;

-- Keys belong to the org; other kinds are seen only by their person.
-- name: ListCredentials :many
SELECT * FROM credentials
WHERE org_id = @org_id AND kind = @kind AND (kind = 'key' OR account_id = @account_id)
  AND (created_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- name: RevokeCredential :one
UPDATE credentials SET revoked_at = coalesce(revoked_at, now())
WHERE org_id = @org_id AND id = @id AND kind = @kind AND (kind = 'key' OR account_id = @account_id)
RETURNING *;

-- name: GetCredentialDigest :one
SELECT digest FROM credentials WHERE org_id = $1 AND id = $2;
