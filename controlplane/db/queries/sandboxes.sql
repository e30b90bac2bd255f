-- As running, in the hope of a pooled box. With an idempotency key that is taken, returns the earlier sandbox.
-- name: InsertSandbox :one
INSERT INTO sandboxes (id, org_id, project, created_by, node, state, template, template_digest, runtime, tier, capabilities,
    vcpu, memory_mib, disk_mib, metadata, idempotency_key, request_digest, network, loans, created_epoch,
    image, template_object, build, timeout_seconds, expires_at)
VALUES (@id, @org_id, @project, @created_by, @node, 'running', @template, @template_digest, @runtime, @tier, @capabilities,
    @vcpu, @memory_mib, @disk_mib, @metadata, @idempotency_key, @request_digest,
    coalesce(sqlc.narg(network)::jsonb, '{"mode": "allowlist"}'), coalesce(sqlc.narg(loans)::jsonb, '[]'), (SELECT o.policy_epoch FROM orgs o WHERE o.id = @org_id),
    @image, @template_object, @build, @timeout_seconds::integer, now() + make_interval(secs => @timeout_seconds::integer))
ON CONFLICT (org_id, project, idempotency_key) WHERE idempotency_key IS NOT NULL
DO UPDATE SET restarts = sandboxes.restarts
RETURNING *;

-- name: GetSandbox :one
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND id = $3;

-- name: GetSandboxByIdempotencyKey :one
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND idempotency_key = $3;

-- name: ListSandboxes :many
SELECT * FROM sandboxes
WHERE org_id = @org_id AND project = @project
  AND state = ANY (@states::text[])
  AND (@template::text = '' OR template = @template)
  AND metadata @> @metadata
  AND (created_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- Leaves a sandbox that has ended, or is due to, as it is.
-- name: SetSandboxTimeout :one
UPDATE sandboxes SET expires_at = CASE
    WHEN end_reason = '' AND expires_at > now() THEN now() + make_interval(secs => @timeout_seconds::integer)
    ELSE expires_at END
WHERE org_id = @org_id AND project = @project AND id = @id
RETURNING *;

-- Between starting and running; an ending sandbox is left as it is. Its timeout counts from when it runs.
-- Needn't wait for the disk: if this is lost, the reconciler learns the state from the node.
-- name: SetSandboxState :one
UPDATE sandboxes SET state = CASE end_reason WHEN '' THEN @state::text ELSE state END,
    expires_at = CASE WHEN end_reason <> '' OR state = @state OR timeout_seconds IS NULL THEN expires_at
        ELSE now() + make_interval(secs => timeout_seconds + CASE @state WHEN 'starting' THEN 6 * 3600 ELSE 0 END) END
WHERE org_id = @org_id AND id = @id AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING *;

-- name: AttendSandbox :exec
UPDATE sandboxes SET attended_at = now() WHERE org_id = $1 AND id = $2;

-- The first reason stands.
-- name: MarkSandboxTerminating :one
UPDATE sandboxes SET
    state = CASE end_reason WHEN '' THEN 'terminating' ELSE state END,
    end_reason = CASE WHEN end_reason <> '' THEN end_reason WHEN expires_at <= now() THEN 'timeout' ELSE @reason::text END
WHERE org_id = @org_id AND project = @project AND id = @id
RETURNING *;

-- name: ExpireSandbox :one
UPDATE sandboxes SET state = 'terminating', end_reason = 'timeout'
WHERE org_id = $1 AND id = $2 AND end_reason = '' AND expires_at <= now()
RETURNING *;

-- Only if nothing has happened to it since the reconciler looked.
-- name: AbandonSandbox :one
UPDATE sandboxes SET state = 'terminating', end_reason = @reason
WHERE org_id = @org_id AND id = @id AND state = @state
RETURNING *;

-- The idempotency key of a sandbox that never started is given back, so that a retry can succeed.
-- name: MarkSandboxTerminated :one
UPDATE sandboxes SET state = 'terminated', ended_at = coalesce(ended_at, now()),
    loans = (SELECT coalesce(jsonb_agg(loan - 'sealed'), '[]') FROM jsonb_array_elements(loans) loan),
    idempotency_key = CASE end_reason WHEN 'start_failed' THEN NULL ELSE idempotency_key END
WHERE org_id = $1 AND id = $2
RETURNING *;

-- name: SetSandboxRestarts :exec
UPDATE sandboxes SET restarts = $3 WHERE org_id = $1 AND id = $2;

-- name: ListNodeSandboxes :many
SELECT id, org_id, project, state, restarts, (extract(epoch FROM now() - coalesce(attended_at, created_at)))::float8 AS age_seconds
FROM sandboxes WHERE node = $1 AND ended_at IS NULL;

-- name: ListExpiredSandboxes :many
SELECT id, org_id, project FROM sandboxes
WHERE node = $1 AND ended_at IS NULL AND end_reason = '' AND expires_at <= now();

-- name: FilterLiveSandboxes :many
SELECT id FROM sandboxes WHERE id = ANY (@ids::text[]) AND node = @node AND ended_at IS NULL;
