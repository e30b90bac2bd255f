-- name: ListProjects :many
SELECT * FROM projects j
WHERE j.org_id = @org_id AND j.deleted_at IS NULL AND (j.open OR @everywhere::boolean
    OR EXISTS (SELECT FROM project_members pm WHERE pm.org_id = j.org_id AND pm.project = j.name AND pm.account_id = @account_id))
ORDER BY j.name <> 'default', j.name;

-- name: GetProject :one
SELECT * FROM projects WHERE org_id = $1 AND name = $2 AND deleted_at IS NULL;

-- name: InsertProject :one
INSERT INTO projects (org_id, name, open) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING *;

-- name: UpdateProject :one
UPDATE projects SET open = $3 WHERE org_id = $1 AND name = $2 AND deleted_at IS NULL RETURNING *;

-- Waits for whoever is adding something to it.
-- name: LockProject :one
SELECT * FROM projects WHERE org_id = $1 AND name = $2 AND deleted_at IS NULL FOR UPDATE;

-- name: CountProjectContents :one
SELECT (SELECT count(*) FROM sandboxes s WHERE s.org_id = $1 AND s.project = $2 AND s.ended_at IS NULL) AS sandboxes,
    (SELECT count(*) FROM snapshots n WHERE n.org_id = $1 AND n.project = $2 AND n.kind = 'named') AS snapshots,
    (SELECT count(*) FROM workspaces w WHERE w.org_id = $1 AND w.project = $2) AS workspaces,
    (SELECT count(*) FROM volumes v WHERE v.org_id = $1 AND v.project = $2) AS volumes,
    (SELECT count(*) FROM secrets e WHERE e.org_id = $1 AND e.project = $2) AS secrets;

-- name: DeleteProject :exec
WITH members AS (DELETE FROM project_members pm WHERE pm.org_id = $1 AND pm.project = $2),
rules AS (DELETE FROM network_policies n WHERE n.org_id = $1 AND n.project = $2),
revoked AS (UPDATE credentials c SET revoked_at = now() WHERE c.org_id = $1 AND c.project = $2 AND c.revoked_at IS NULL)
UPDATE projects SET deleted_at = now() WHERE projects.org_id = $1 AND projects.name = $2;
