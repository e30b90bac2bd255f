-- name: GetOrgKeys :one
SELECT * FROM org_keys WHERE org_id = $1;

-- Of two replicas that make an org's keys at once, the first wins.
-- name: InsertOrgKeys :exec
INSERT INTO org_keys (org_id, wrapper, wrapped, vault_key, ca_key, ca_certificate) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT DO NOTHING;

-- name: ListWrappers :many
SELECT DISTINCT wrapper FROM org_keys ORDER BY wrapper;

-- name: ListOrgKeysToRewrap :many
SELECT * FROM org_keys WHERE wrapper <> $1 ORDER BY org_id LIMIT 100;

-- name: RewrapOrgKey :exec
UPDATE org_keys SET wrapper = $2, wrapped = $3 WHERE org_id = $1;
