-- A statement here that names an epoch finds no row if another step has come first.

-- name: BeginPause :one
UPDATE sandboxes SET state = 'pausing', epoch = epoch + 1, attended_at = now(),
    pause_id = @pause_id, pause_reason = @reason, pause_stored = false, want_stored = @want_stored,
    want_memory = CASE WHEN @reason = 'timeout' AND extras @> '{"files_on_timeout": true}' THEN false ELSE sqlc.narg(memory)::boolean END,
    seconds_left = coalesce(seconds_left, extract(epoch FROM expires_at - now())), expires_at = '9999-01-01Z'
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state = 'running' AND (@reason::text <> 'timeout' OR expires_at <= now())
  AND (@reason::text <> 'suspended' OR suspended_at IS NOT NULL)
RETURNING *;

-- Its next run gets a whole timeout if next to nothing is left, or its extras say so.
-- name: FinishPause :one
UPDATE sandboxes SET state = 'paused', pause_kept = @kept, paused_at = now(), noticed_at = NULL,
    delete_at = now() + make_interval(secs => retention_seconds),
    seconds_left = CASE WHEN extras ? 'least_timeout' THEN greatest(timeout_seconds, (extras->>'least_timeout')::integer)
        WHEN seconds_left < 1 THEN coalesce(timeout_seconds, 3600) ELSE seconds_left END
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state = 'pausing'
RETURNING *;

-- A rollback is a resume from another snapshot, and may begin while it runs.
-- name: BeginResume :one
UPDATE sandboxes SET state = 'resuming', epoch = epoch + 1, attended_at = now(), target_id = @target_id, want_memory = sqlc.narg(memory),
    seconds_left = coalesce(seconds_left, extract(epoch FROM expires_at - now())), expires_at = '9999-01-01Z'
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state IN ('running', 'paused')
RETURNING *;

-- name: MoveSandbox :one
UPDATE sandboxes SET node = @node, tier = @tier WHERE org_id = @org_id AND id = @id
RETURNING *;

-- Ends a resume, or gives up a pause or a rollback. The latter two pass no restored.
-- A rollback takes its workspace's base back too, or its next commit would undo later ones without a conflict.
-- name: RunSandbox :one
UPDATE sandboxes SET state = 'running', epoch = epoch + CASE WHEN sqlc.narg(restored)::text IS NULL THEN 1 ELSE 0 END, attended_at = now(),
    restored = coalesce(sqlc.narg(restored), restored), restored_note = coalesce(sqlc.narg(note), restored_note),
    revision_id = coalesce((SELECT n.revision_id FROM snapshots n
        WHERE n.id = sandboxes.target_id AND n.kind <> 'pause' AND sqlc.narg(restored)::text IS NOT NULL), sandboxes.revision_id),
    pause_id = '', target_id = '', paused_at = NULL, delete_at = NULL, noticed_at = NULL,
    expires_at = now() + make_interval(secs => seconds_left), seconds_left = NULL
WHERE sandboxes.org_id = @org_id AND sandboxes.id = @id AND epoch = @epoch AND state IN ('pausing', 'resuming')
RETURNING *;

-- name: GiveUpResume :one
UPDATE sandboxes SET state = 'paused', epoch = epoch + 1, target_id = ''
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state = 'resuming'
RETURNING *;

-- Notice is given three days ahead, or half the retention if that is less.
-- name: ListSandboxesDue :many
SELECT id, org_id, project, (noticed_at IS NOT NULL)::boolean AS noticed FROM sandboxes
WHERE state = 'paused' AND delete_at <= now() + interval '3 days'
  AND delete_at <= now() + make_interval(secs => CASE WHEN noticed_at IS NULL THEN retention_seconds / 2.0 ELSE 0 END)
  AND pause_reason <> 'drain' AND suspended_at IS NULL AND NOT EXISTS (SELECT FROM suspended_sandboxes v WHERE v.id = sandboxes.id)
LIMIT 1000;

-- A notice that comes late puts the deletion off.
-- name: NoticeDeletion :one
UPDATE sandboxes SET noticed_at = now(), delete_at = now() + least(interval '3 days', make_interval(secs => retention_seconds / 2.0))
WHERE org_id = $1 AND id = $2 AND state = 'paused' AND noticed_at IS NULL
  AND delete_at <= now() + least(interval '3 days', make_interval(secs => retention_seconds / 2.0))
RETURNING *;

-- name: EndRetention :one
UPDATE sandboxes SET state = 'terminating', end_reason = 'retention'
WHERE org_id = $1 AND id = $2 AND state = 'paused' AND noticed_at IS NOT NULL AND delete_at <= now()
RETURNING *;

-- name: ListForks :many
SELECT * FROM sandboxes WHERE org_id = $1 AND parent_id = $2 AND fork_key = $3 ORDER BY fork_index;

-- name: AttendForks :exec
UPDATE sandboxes SET attended_at = now() WHERE id IN (SELECT s.id FROM sandboxes s
    WHERE s.org_id = $1 AND s.origin_id = $2 AND s.origin_id <> '' AND s.ended_at IS NULL AND s.state = 'starting' FOR NO KEY UPDATE SKIP LOCKED);

-- The children of one fork, in the order in which they are set running.
-- name: LockForks :many
SELECT * FROM sandboxes WHERE org_id = $1 AND origin_id = $2 AND origin_id <> '' AND parent_id <> '' AND ended_at IS NULL
ORDER BY fork_index FOR NO KEY UPDATE;

-- name: ForgetForkKey :exec
UPDATE sandboxes SET fork_key = NULL WHERE org_id = $1 AND parent_id = $2 AND fork_key = $3;

-- name: LockForkBudget :one
SELECT fork_budget FROM sandboxes WHERE org_id = $1 AND id = $2 FOR NO KEY UPDATE;

-- name: AddToForkBudget :exec
UPDATE sandboxes SET fork_budget = greatest(0, fork_budget + @change::integer)
WHERE org_id = @org_id AND fork_root = @fork_root AND fork_root <> '' AND (ended_at IS NULL OR id = fork_root);

-- Finds no row while another replica is at it, or soon after one has failed.
-- name: TakeSaving :one
UPDATE sandboxes SET saving_at = now()
WHERE org_id = @org_id AND id = @id AND state = 'terminating' AND (@renew::boolean OR saving_at IS NULL OR saving_at < now() - interval '5 seconds')
RETURNING *;

-- Once it is saved, there is nothing more to save.
-- name: SetSaveOutcome :one
UPDATE sandboxes SET save_error = CASE WHEN discard THEN save_error ELSE @save_error END, discard = discard OR @saved::boolean
WHERE org_id = @org_id AND id = @id
RETURNING *;

-- Undoes an earlier statement's leave not to wait for the disk.
-- name: CommitDurably :exec
SELECT set_config('synchronous_commit', NULL, true);

-- Of the sandboxes that a timer has frozen on a node, the one that has been so longest gives up its memory.
-- name: DropFrozenMemory :one
WITH oldest AS (
    UPDATE sandboxes s SET pause_kept = 'files' WHERE s.id = (SELECT o.id FROM sandboxes o JOIN snapshots n ON n.id = o.pause_id
        WHERE o.node = $1 AND o.ended_at IS NULL AND o.state = 'paused' AND o.pause_reason NOT IN ('requested', 'drain') AND n.frozen
        ORDER BY o.paused_at LIMIT 1 FOR NO KEY UPDATE OF o SKIP LOCKED)
    RETURNING s.pause_id
)
UPDATE snapshots SET frozen = false WHERE snapshots.id IN (SELECT pause_id FROM oldest)
RETURNING sandbox_id;
