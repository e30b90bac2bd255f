-- Gives each sandbox on a draining node its row, and says whether any is due.
-- name: EnlistMoves :one
WITH enlisted AS (
    INSERT INTO moves (sandbox_id, org_id, project, node)
    SELECT r.id, r.org_id, r.project, r.node FROM residents r
    WHERE r.node = ANY (array(SELECT n.name FROM nodes n WHERE n.drain_started_at IS NOT NULL)) AND NOT EXISTS (SELECT FROM moves m WHERE m.sandbox_id = r.id)
    ORDER BY r.id ON CONFLICT DO NOTHING
    RETURNING sandbox_id
)
SELECT (EXISTS (SELECT FROM enlisted) OR EXISTS (SELECT FROM moves m WHERE m.due_at <= now()))::boolean;

-- name: ListSnapshotsToRescue :many
SELECT p.id, p.org_id, p.node FROM sole_snapshots p WHERE p.node = ANY (array(SELECT n.name FROM nodes n WHERE n.drain_started_at IS NOT NULL)) LIMIT 1000;

-- name: LockMoves :exec
SELECT pg_advisory_xact_lock(hashtextextended('moves', 0));

-- Those whose replica has died come first.
-- name: TakeMove :one
UPDATE moves SET taken = true, due_at = now() + make_interval(secs => @seconds::float8)
WHERE sandbox_id = (SELECT m.sandbox_id FROM moves m WHERE m.due_at <= now()
    AND m.node NOT IN (SELECT b.node FROM moves b WHERE b.taken AND b.due_at > now() GROUP BY b.node HAVING count(*) >= @at_once::integer)
    ORDER BY m.taken DESC, m.due_at LIMIT 1)
RETURNING *;

-- name: RenewMove :exec
UPDATE moves SET due_at = now() + make_interval(secs => @seconds::float8) WHERE sandbox_id = @sandbox_id AND taken;

-- name: PutMoveOff :exec
UPDATE moves SET taken = false, due_at = now() + make_interval(secs => @seconds::float8), obstacle = @obstacle, setbacks = @setbacks WHERE sandbox_id = @sandbox_id;

-- Also a row from an earlier drain of another node, which keeps its sandbox from having one for this.
-- name: HastenMoves :exec
UPDATE moves SET due_at = now(), obstacle = '' WHERE NOT taken AND (moves.node = $1 OR sandbox_id IN (SELECT r.id FROM residents r WHERE r.node = $1));

-- Unless it is between nodes, which the next to take the row sees to.
-- name: DeleteMove :execrows
DELETE FROM moves WHERE sandbox_id = $1
    AND NOT EXISTS (SELECT FROM sandboxes s WHERE s.id = $1 AND s.pause_id <> '' AND s.pause_reason = 'drain' AND s.end_reason = '');

-- A sandbox that is paused on request in the middle of a move stays so.
-- name: KeepPaused :one
UPDATE sandboxes SET pause_reason = 'requested', move_deadline = NULL, epoch = epoch + 1, delete_at = now() + make_interval(secs => retention_seconds),
    seconds_left = CASE WHEN seconds_left < 1 THEN coalesce(timeout_seconds, 3600) ELSE seconds_left END
WHERE org_id = $1 AND id = $2 AND epoch = $3 AND state = 'paused'
RETURNING *;

-- So does one that is suspended, until that is lifted. Finds no row if it is not.
-- name: KeepSuspended :one
UPDATE sandboxes SET pause_reason = 'suspended', move_deadline = NULL, suspended_at = coalesce(suspended_at, now()),
    delete_at = now() + make_interval(secs => retention_seconds)
WHERE sandboxes.org_id = $1 AND sandboxes.id = $2 AND epoch = $3 AND sandboxes.state = 'paused' AND EXISTS (SELECT FROM suspended_sandboxes v WHERE v.id = $2)
RETURNING *;

-- name: GiveUpFrozenMemory :one
WITH paused AS (
    UPDATE sandboxes s SET pause_kept = 'files' WHERE s.org_id = $1 AND s.id = $2 AND s.epoch = $3 AND s.state = 'paused' AND s.pause_stored
    RETURNING s.pause_id
)
UPDATE snapshots SET frozen = false WHERE snapshots.id IN (SELECT pause_id FROM paused)
RETURNING node;
