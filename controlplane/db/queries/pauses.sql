-- A statement here that names an epoch finds no row if another step has come first.

-- name: BeginPause :one
UPDATE sandboxes SET state = 'pausing', epoch = epoch + 1, attended_at = now(),
    pause_id = @pause_id, pause_reason = @reason, pause_stored = false, want_memory = sqlc.narg(memory), want_stored = @want_stored,
    seconds_left = extract(epoch FROM expires_at - now()), expires_at = '9999-01-01Z'
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state = 'running' AND (@reason::text <> 'timeout' OR expires_at <= now())
RETURNING *;

-- Its next run gets a whole timeout if next to nothing is left.
-- name: FinishPause :one
UPDATE sandboxes SET state = 'paused', pause_kept = @kept, paused_at = now(), noticed_at = NULL,
    delete_at = now() + make_interval(secs => retention_seconds),
    seconds_left = CASE WHEN seconds_left < 1 THEN coalesce(timeout_seconds, 3600) ELSE seconds_left END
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
-- name: RunSandbox :one
UPDATE sandboxes SET state = 'running', epoch = epoch + CASE WHEN sqlc.narg(restored)::text IS NULL THEN 1 ELSE 0 END, attended_at = now(),
    restored = coalesce(sqlc.narg(restored), restored), restored_note = coalesce(sqlc.narg(note), restored_note),
    pause_id = '', target_id = '', paused_at = NULL, delete_at = NULL, noticed_at = NULL,
    expires_at = now() + make_interval(secs => seconds_left), seconds_left = NULL
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state IN ('pausing', 'resuming')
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
