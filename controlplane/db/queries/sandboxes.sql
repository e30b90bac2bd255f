-- As running, in the hope of a pooled box, unless it is starting. With an idempotency key that is taken, returns the earlier sandbox.
-- With a claim, it fails unless the org has room.
-- name: InsertSandbox :one
INSERT INTO sandboxes (id, org_id, project, created_by, node, state, template, template_digest, runtime, tier, capabilities,
    vcpu, memory_mib, disk_mib, metadata, idempotency_key, request_digest, network, loans, created_epoch,
    image, template_object, build, timeout_seconds, expires_at, on_timeout, idle_seconds, retention_seconds, node_labels,
    origin_id, parent_id, fork_key, fork_index, fork_root, fork_budget, inherit_secrets,
    workspace_id, workspace, revision_id, filled, moves_head, output, volumes, lineage, stays_paused, extras, checkpoint_seconds, run_began_at, run_ends_at)
SELECT @id, @org_id, @project, @created_by, @node, CASE WHEN sqlc.arg(starting)::boolean THEN 'starting' ELSE 'running' END, @template, @template_digest, @runtime, @tier, @capabilities,
    @vcpu, @memory_mib, @disk_mib, @metadata, @idempotency_key, @request_digest,
    coalesce(sqlc.narg(network)::jsonb, '{"mode": "allowlist"}'), coalesce(sqlc.narg(loans)::jsonb, '[]'), (SELECT o.policy_epoch FROM orgs o WHERE o.id = @org_id),
    @image, @template_object, @build, @timeout_seconds::integer, now() + make_interval(secs => sqlc.arg(timeout_seconds)::integer + CASE WHEN sqlc.arg(starting)::boolean THEN 6 * 3600 ELSE 0 END),
    @on_timeout, @idle_seconds, @retention_seconds, @node_labels, @origin_id, @parent_id, @fork_key, @fork_index, @fork_root, @fork_budget, @inherit_secrets,
    @workspace_id, @workspace, @revision_id, @filled, @moves_head, @output, coalesce(sqlc.narg(volumes)::jsonb, '[]'), coalesce(sqlc.narg(lineage)::text[], '{}'), @stays_paused, sqlc.narg(extras)::jsonb, @checkpoint_seconds,
    coalesce(sqlc.narg(run_began_at)::timestamptz, now()), coalesce(sqlc.narg(run_began_at)::timestamptz, now()) + make_interval(secs => sqlc.narg(run_seconds)::bigint)
WHERE take_room(@org_id, sqlc.narg(claim)::jsonb) IS NOT FALSE
ON CONFLICT (org_id, project, idempotency_key) WHERE idempotency_key IS NOT NULL
DO UPDATE SET restarts = sandboxes.restarts
RETURNING *;

-- name: GetSandbox :one
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND id = $3;

-- For a question from inside, which has no org to go by.
-- name: GetSandboxOnNode :one
SELECT * FROM sandboxes WHERE id = $1 AND node = $2 AND ended_at IS NULL AND state <> 'paused';

-- name: GetSandboxByIdempotencyKey :one
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND idempotency_key = $3;

-- Leaves a sandbox that has ended, or is due to, as it is.
-- name: SetSandboxTimeout :one
UPDATE sandboxes SET timeout_seconds = CASE WHEN sqlc.arg(only_longer)::boolean AND seconds_left IS NULL
        THEN greatest(timeout_seconds, @timeout_seconds::integer) ELSE @timeout_seconds::integer END,
    seconds_left = CASE WHEN seconds_left IS NOT NULL THEN @timeout_seconds::integer END,
    move_deadline = CASE WHEN move_deadline IS NOT NULL
        THEN greatest(now() + make_interval(secs => @timeout_seconds::integer), CASE WHEN sqlc.arg(only_longer)::boolean THEN move_deadline END) END,
    expires_at = CASE WHEN end_reason = '' AND seconds_left IS NULL AND (expires_at > now() OR on_timeout = 'pause')
        THEN greatest(now() + make_interval(secs => @timeout_seconds::integer), CASE WHEN sqlc.arg(only_longer)::boolean THEN expires_at END) ELSE expires_at END
WHERE org_id = @org_id AND project = @project AND id = @id
RETURNING *;

-- Between starting and running; one that has moved on is left as it is. Its timeout counts from when it runs.
-- Needn't wait for the disk: if this is lost, the reconciler learns the state from the node.
-- name: SetSandboxState :one
UPDATE sandboxes SET state = CASE WHEN end_reason = '' AND epoch = 0 THEN @state::text ELSE state END,
    restored = CASE WHEN epoch = 0 AND @restored::text <> '' THEN @restored ELSE restored END,
    restored_note = CASE WHEN epoch = 0 AND @restored <> '' THEN @note ELSE restored_note END,
    expires_at = CASE WHEN end_reason <> '' OR epoch > 0 OR state = @state OR timeout_seconds IS NULL THEN expires_at
        ELSE now() + make_interval(secs => timeout_seconds + CASE @state WHEN 'starting' THEN 6 * 3600 ELSE 0 END) END
WHERE org_id = @org_id AND id = @id AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING *;

-- name: AttendSandbox :exec
UPDATE sandboxes SET attended_at = now() WHERE org_id = $1 AND id = $2;

-- The first reason stands.
-- name: MarkSandboxTerminating :one
UPDATE sandboxes SET
    state = CASE end_reason WHEN '' THEN 'terminating' ELSE state END,
    end_reason = CASE WHEN end_reason <> '' THEN end_reason WHEN expires_at <= now() AND on_timeout = 'terminate' THEN 'timeout' ELSE @reason::text END,
    save_error = CASE WHEN sqlc.arg(discard)::boolean AND NOT discard THEN '' ELSE save_error END,
    discard = discard OR sqlc.arg(discard)::boolean
WHERE org_id = @org_id AND project = @project AND id = @id
RETURNING *;

-- name: ExpireSandbox :one
UPDATE sandboxes SET state = 'terminating', end_reason = 'timeout'
WHERE org_id = $1 AND id = $2 AND end_reason = '' AND expires_at <= now() AND (lost_at IS NULL OR source_id IS NULL)
RETURNING *;

-- Only if nothing has happened to it since the reconciler looked.
-- name: AbandonSandbox :one
UPDATE sandboxes SET state = 'terminating', end_reason = @reason
WHERE org_id = @org_id AND id = @id AND state = @state AND epoch = @epoch AND end_reason = ''
  AND (NOT missing OR restorable_at + make_interval(secs => retention_seconds) <= now())
RETURNING *;

-- The idempotency keys of a sandbox that never started are given back, so that a retry can succeed.
-- name: MarkSandboxTerminated :one
UPDATE sandboxes SET state = 'terminated', ended_at = coalesce(ended_at, now()),
    loans = (SELECT coalesce(jsonb_agg(loan - 'sealed'), '[]') FROM jsonb_array_elements(loans) loan),
    idempotency_key = CASE end_reason WHEN 'start_failed' THEN NULL ELSE idempotency_key END,
    fork_key = CASE end_reason WHEN 'start_failed' THEN NULL ELSE fork_key END
WHERE org_id = @org_id AND id = @id
RETURNING *;

-- name: SetSandboxRestarts :exec
UPDATE sandboxes SET restarts = $3 WHERE org_id = $1 AND id = $2;

-- name: ListNodeSandboxes :many
SELECT id, org_id, project, state, restarts, epoch, parent_id, missing, (workspace_id <> '' AND NOT filled)::boolean AS unfilled,
    (extract(epoch FROM now() - coalesce(attended_at, created_at)))::float8 AS age_seconds
FROM sandboxes WHERE node = $1 AND ended_at IS NULL AND state <> 'paused';

-- name: ListExpiredSandboxes :many
SELECT id, org_id, project, node, on_timeout FROM sandboxes
WHERE ended_at IS NULL AND sandboxes.state <> 'paused' AND end_reason = '' AND expires_at <= now()
  AND (lost_at IS NULL OR on_timeout = 'terminate' AND source_id IS NULL)
  AND (build OR NOT EXISTS (SELECT FROM suspended_sandboxes v WHERE v.id = sandboxes.id AND v.since < sandboxes.expires_at));

-- One that is frozen stays its node's until it runs on another.
-- name: FilterLiveSandboxes :many
SELECT s.id, s.state, coalesce(n.frozen, false)::boolean AS frozen FROM sandboxes s LEFT JOIN snapshots n ON n.id = s.pause_id
WHERE s.id = ANY (@ids::text[]) AND (s.node = @node OR n.frozen AND n.node = @node) AND s.ended_at IS NULL;
