-- Here and in UpdateNode, a null org_id leaves the dedication as it is, and an empty one ends it.
-- name: UpsertNode :exec
INSERT INTO nodes (name, address, labels, org_id) VALUES (@name, @address, @labels, nullif(sqlc.narg(org_id)::text, ''))
ON CONFLICT (name) DO UPDATE SET address = excluded.address,
    labels = (nodes.labels - @unlabel::text[]) || excluded.labels,
    org_id = nullif(coalesce(sqlc.narg(org_id)::text, nodes.org_id), '');

-- name: UpdateNode :one
UPDATE nodes SET labels = (labels - @unlabel::text[]) || @labels::jsonb, org_id = nullif(coalesce(sqlc.narg(org_id)::text, org_id), '')
WHERE name = @name AND removed_at IS NULL
RETURNING name;

-- A removed node is watched until the sandboxes that were paused there have ended or moved.
-- name: ListNodes :many
SELECT name, address, labels, org_id, cap, cordoned_at,
    max_tier, enrolment, address_fixed, address_unproven, (revoked_at IS NOT NULL)::boolean AS revoked
FROM nodes n WHERE removed_at IS NULL OR EXISTS (SELECT FROM sandboxes s WHERE s.node = n.name AND s.ended_at IS NULL) ORDER BY name;

-- name: CountSandboxesOnSharedNodes :one
SELECT count(*) FROM sandboxes s JOIN nodes n ON n.name = s.node
WHERE s.org_id = $1 AND s.ended_at IS NULL AND n.org_id IS NULL;
