-- name: GetVolume :one
SELECT * FROM volumes WHERE org_id = $1 AND project = $2 AND id = $3;

-- The sandboxes that ListVolumeUsers names, whole, the oldest first.
-- name: ListVolumeHolders :many
SELECT * FROM sandboxes s
WHERE s.volumes @> jsonb_build_array(jsonb_build_object('id', @id::text)) AND s.ended_at IS NULL AND s.volumes <> '[]' AND s.org_id = @org_id
  AND (s.end_reason = '' OR NOT s.discard AND s.volumes @> jsonb_build_array(jsonb_build_object('id', @id::text, 'read_only', false)))
ORDER BY s.created_at;

-- Locks them in the order that LockVolumes does.
-- name: WantVolumes :many
UPDATE volumes SET wanted_until = now() + make_interval(secs => sqlc.arg(seconds)::float8)
WHERE volumes.id IN (SELECT v.id FROM volumes v WHERE v.org_id = @org_id AND v.project = @project AND v.name = ANY (@names::text[]) ORDER BY v.name FOR NO KEY UPDATE)
  AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING id, name;

-- name: IsVolumeWanted :one
SELECT EXISTS (SELECT FROM volumes WHERE org_id = $1 AND id = $2 AND wanted_until > now());

-- name: UnwantVolume :exec
UPDATE volumes SET wanted_until = NULL WHERE org_id = $1 AND id = $2;

-- Changes no row once the helper is ending. Its lock on the sandbox orders the call before or after that.
-- name: OpenHelperCall :execrows
WITH helper AS (
    UPDATE sandboxes s SET expires_at = least(now() + make_interval(secs => s.timeout_seconds), s.run_ends_at)
    WHERE s.org_id = @org_id AND s.id = @sandbox_id AND s.state = 'running' AND s.expires_at > now()
      AND set_config('synchronous_commit', 'off', true) IS NOT NULL
    RETURNING s.org_id, s.id
)
INSERT INTO helper_calls (id, org_id, sandbox_id, lapses_at)
SELECT @id, helper.org_id, helper.id, now() + make_interval(secs => sqlc.arg(seconds)::float8) FROM helper;

-- name: RenewHelperCall :exec
WITH renewed AS (
    UPDATE helper_calls c SET lapses_at = now() + make_interval(secs => sqlc.arg(seconds)::float8) WHERE c.org_id = @org_id AND c.id = @id RETURNING c.sandbox_id
)
UPDATE sandboxes s SET expires_at = least(now() + make_interval(secs => s.timeout_seconds), s.run_ends_at)
FROM renewed WHERE s.id = renewed.sandbox_id AND s.state = 'running' AND s.expires_at > now();

-- name: CloseHelperCall :exec
DELETE FROM helper_calls WHERE org_id = $1 AND id = $2 AND set_config('synchronous_commit', 'off', true) IS NOT NULL;

-- Forgets those that have lapsed.
-- name: HasHelperCalls :one
WITH lapsed AS (DELETE FROM helper_calls c WHERE c.org_id = @org_id AND c.sandbox_id = @sandbox_id AND c.lapses_at <= now())
SELECT EXISTS (SELECT FROM helper_calls c WHERE c.org_id = @org_id AND c.sandbox_id = @sandbox_id AND c.lapses_at > now());
