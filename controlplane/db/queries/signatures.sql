-- These two are across orgs, as a signature is all that its caller has. They give only what it takes to check one.

-- name: GetPassHolders :one
SELECT id, org_id, (template_object = '')::boolean AS builtin, (extras -> 'holders')::jsonb AS holders FROM sandboxes WHERE id = $1;

-- Those that are not paused come first, and orgs take turns, so that none crowds out another's.
-- name: ListPassHolders :many
SELECT s.id, s.org_id, (s.template_object = '')::boolean AS builtin, (s.extras -> 'holders')::jsonb AS holders FROM sandboxes s
WHERE s.id = ANY (ARRAY(
    SELECT awake.id FROM sandboxes awake WHERE awake.ended_at IS NULL AND awake.extras IS NOT NULL AND awake.state <> 'paused'
    UNION ALL (SELECT asleep.id FROM sandboxes asleep WHERE asleep.ended_at IS NULL AND asleep.extras IS NOT NULL AND asleep.state = 'paused'
        ORDER BY asleep.created_at DESC LIMIT $1)))
ORDER BY s.state = 'paused', row_number() OVER (PARTITION BY s.org_id, s.state = 'paused' ORDER BY s.created_at DESC) LIMIT $1;
