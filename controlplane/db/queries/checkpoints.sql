-- Orgs take turns, so that one's backlog doesn't fill the list.
-- name: ListCheckpointsDue :many
SELECT s.id, s.org_id, s.project FROM checkpoint_timers t JOIN sandboxes s ON s.id = t.sandbox_id
WHERE t.due_at <= now() ORDER BY row_number() OVER (PARTITION BY s.org_id ORDER BY t.due_at), t.due_at LIMIT 1000;

-- Finds no row while another replica is at it.
-- name: TakeCheckpointTurn :one
UPDATE checkpoint_timers t SET due_at = now() + make_interval(secs => @seconds::float8) WHERE t.sandbox_id = @sandbox_id AND t.due_at <= now()
RETURNING (CASE WHEN EXISTS (SELECT FROM sandboxes s JOIN snapshots n ON n.id = s.checkpoint_id WHERE s.id = t.sandbox_id) THEN t.mark ELSE '' END)::text AS mark;

-- name: PutOffCheckpoint :exec
UPDATE checkpoint_timers SET due_at = now() + make_interval(secs => @seconds::float8) WHERE sandbox_id = @sandbox_id AND due_at IS NOT NULL;

-- Finds no row if the copy that it is of has been given up, or a later one has come first.
-- name: SetCheckpoint :one
UPDATE sandboxes SET checkpoint_id = @checkpoint_id, checkpoint_at = @taken_at::timestamptz, checkpoint_error = ''
WHERE org_id = @org_id AND id = @id AND checkpoint_id = @earlier_id AND fenced_epoch <= @epoch AND end_reason = ''
RETURNING id;

-- name: SetCheckpointMark :exec
UPDATE checkpoint_timers SET mark = $2, first_at = coalesce(first_at, now()) WHERE sandbox_id = $1;

-- name: SetCheckpointError :execrows
UPDATE sandboxes SET checkpoint_error = $3 WHERE org_id = $1 AND id = $2 AND checkpoint_error <> $3 AND end_reason = '';

-- From then on it is not swept, and goes with its sandbox or its successor.
-- name: KeepCheckpoint :one
UPDATE snapshots SET storing_at = NULL WHERE org_id = $1 AND id = $2 RETURNING id;
