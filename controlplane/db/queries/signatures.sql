-- These two are across orgs, as a signature is all that its caller has. They give only what it takes to check one.

-- name: GetPassHolders :one
SELECT id, org_id, (template_object = '')::boolean AS builtin, (extras -> 'holders')::jsonb AS holders FROM sandboxes WHERE id = $1;

-- name: ListPassHolders :many
SELECT id, org_id, (template_object = '')::boolean AS builtin, (extras -> 'holders')::jsonb AS holders FROM sandboxes
WHERE ended_at IS NULL AND extras IS NOT NULL ORDER BY created_at DESC LIMIT $1;
