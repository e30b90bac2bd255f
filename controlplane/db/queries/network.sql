-- One statement, so that the epoch is that of the rest.
-- name: GetOrgPolicy :one
SELECT o.policy_epoch, EXISTS (SELECT FROM installation i WHERE i.org_id = o.id) AS starter,
    (SELECT coalesce(jsonb_agg(p), '[]') FROM network_policies p WHERE p.org_id = o.id)::jsonb AS policies,
    (SELECT coalesce(jsonb_agg(g ORDER BY g.prefix), '[]') FROM private_grants g WHERE g.org_id = o.id)::jsonb AS grants,
    (SELECT coalesce(jsonb_agg(f), '[]') FROM policies_in_force f WHERE f.org_id IN ('', o.id))::jsonb AS in_force,
    EXISTS (SELECT FROM secrets s WHERE s.org_id = o.id) AS has_secrets, o.plan, o.overrides,
    (SELECT coalesce(jsonb_agg(c ORDER BY c.project, c.key_id), '[]') FROM caps c WHERE c.org_id = o.id)::jsonb AS caps
FROM orgs o WHERE o.id = $1;

-- Finds no row if the project would have defaults for too many templates.
-- name: SetNetworkPolicy :one
INSERT INTO network_policies (org_id, project, kind, template, rules)
SELECT @org_id, @project, @kind, @template, @rules
WHERE @template = '' OR (SELECT count(*) FROM network_policies p
    WHERE p.org_id = @org_id AND p.project = @project AND p.template NOT IN ('', @template)) < @most::integer
ON CONFLICT (org_id, project, kind, template) DO UPDATE SET rules = excluded.rules
RETURNING kind;

-- name: DeleteNetworkPolicy :exec
DELETE FROM network_policies WHERE org_id = $1 AND project = $2 AND kind = $3 AND template = $4;

-- Finds no row if there is no such org or project.
-- name: InsertGrant :one
INSERT INTO private_grants (org_id, project, prefix)
SELECT @org_id, @project, @prefix WHERE EXISTS (SELECT FROM projects p WHERE p.org_id = @org_id AND @project IN ('', p.name))
ON CONFLICT (org_id, project, prefix) DO UPDATE SET prefix = excluded.prefix
RETURNING prefix;

-- name: DeleteGrant :one
DELETE FROM private_grants WHERE org_id = $1 AND project = $2 AND prefix = $3 RETURNING prefix;

-- name: ListGrants :many
SELECT * FROM private_grants ORDER BY org_id, project, prefix;

-- name: LockSandbox :one
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND id = $3 FOR NO KEY UPDATE;

-- name: SetSandboxEgress :one
UPDATE sandboxes SET network = $3, loans = $4, network_version = network_version + 1 WHERE org_id = $1 AND id = $2
RETURNING *;

-- name: ListBundleVersions :many
SELECT s.id, s.org_id, (s.network_version + o.policy_epoch)::bigint AS version
FROM sandboxes s JOIN orgs o ON o.id = s.org_id WHERE s.node = $1 AND s.ended_at IS NULL AND s.state <> 'paused' AND NOT s.missing;

-- Of the given ids, or else all of the org's that have not ended. A paused one gets its bundle when it resumes.
-- name: ListEgressSandboxes :many
SELECT * FROM sandboxes WHERE org_id = @org_id AND ended_at IS NULL AND state <> 'paused' AND NOT missing AND (sqlc.narg(ids)::text[] IS NULL OR id = ANY (sqlc.narg(ids)::text[]));

-- name: GetLoans :one
SELECT loans FROM sandboxes WHERE org_id = $1 AND id = $2;
