-- Here and in UpdateNode, a null org_id leaves the dedication as it is, and an empty one ends it.
-- name: UpsertNode :exec
INSERT INTO nodes (name, address, labels, org_id) VALUES (@name, @address, @labels, nullif(sqlc.narg(org_id)::text, ''))
ON CONFLICT (name) DO UPDATE SET address = excluded.address,
    labels = (nodes.labels - @unlabel::text[]) || excluded.labels,
    org_id = nullif(coalesce(sqlc.narg(org_id)::text, nodes.org_id), '');

-- name: UpdateNode :one
UPDATE nodes SET labels = (labels - @unlabel::text[]) || @labels::jsonb, org_id = nullif(coalesce(sqlc.narg(org_id)::text, org_id), '')
WHERE name = @name
RETURNING name;

-- name: ListNodes :many
SELECT name, address, labels, org_id FROM nodes ORDER BY name;

-- name: CountSandboxesOnSharedNodes :one
SELECT count(*) FROM sandboxes s JOIN nodes n ON n.name = s.node
WHERE s.org_id = $1 AND s.ended_at IS NULL AND n.org_id IS NULL;
