-- A pause's may be there already. A volume's has nothing of its sandbox, and a pause's sandbox keeps its own loans.
-- name: InsertSnapshot :one
INSERT INTO snapshots (id, org_id, project, sandbox_id, kind, name, node, memory_fit, frozen, has_secrets, template_object, network, loans, revision_id)
SELECT @id, s.org_id, s.project, s.id, @kind, sqlc.narg(name), s.node, @memory_fit, @frozen, @has_secrets,
    CASE @kind::text WHEN 'volume' THEN '' ELSE s.template_object END, s.network,
    CASE WHEN @kind::text IN ('named', 'fork', 'checkpoint') THEN s.loans ELSE '[]' END, s.revision_id
FROM sandboxes s WHERE s.org_id = @org_id AND s.id = @sandbox_id
ON CONFLICT (id) DO UPDATE SET used_at = now()
RETURNING *;

-- An id goes before a name.
-- name: FindSnapshot :one
SELECT sqlc.embed(n), sqlc.embed(s) FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id
WHERE n.org_id = @org_id AND n.project = @project AND (n.id = @snapshot OR n.name = @snapshot) AND n.kind IN ('named', 'fork')
ORDER BY n.id = @snapshot DESC LIMIT 1;

-- Keeps nodes from dropping their copies for a while.
-- name: UseSnapshot :one
UPDATE snapshots SET used_at = now() WHERE org_id = $1 AND id = $2 AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING *;

-- name: CountSnapshots :one
SELECT count(*) FROM snapshots WHERE org_id = $1 AND project = $2 AND kind = 'named';

-- name: ListSnapshots :many
SELECT sqlc.embed(n), sqlc.embed(s) FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id
WHERE n.org_id = @org_id AND n.project = @project AND n.kind = 'named' AND @sandbox_id::text IN ('', n.sandbox_id)
  AND (n.created_at, n.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY n.created_at DESC, n.id DESC LIMIT @page_size;

-- name: DeleteSnapshot :exec
DELETE FROM snapshots WHERE org_id = $1 AND id = $2;

-- Finds no row while another replica is at it.
-- name: TakeStoring :one
UPDATE snapshots SET storing_at = now()
WHERE org_id = @org_id AND id = @id AND scope IS NULL AND (@renew::boolean OR storing_at IS NULL OR storing_at < now() - interval '5 seconds')
RETURNING *;

-- name: DropStoring :exec
UPDATE snapshots SET storing_at = NULL WHERE org_id = $1 AND id = $2;

-- name: SetSnapshotStored :one
WITH paused AS (UPDATE sandboxes s SET pause_stored = true WHERE s.org_id = @org_id AND s.pause_id = @id AND s.pause_id <> '' AND s.ended_at IS NULL)
UPDATE snapshots n SET scope = @scope::text, files_object = @files_object::text, memory_object = sqlc.narg(memory_object), size = @size
WHERE n.org_id = @org_id AND n.id = @id
RETURNING *;

-- Of those that a node has. A pause that is under way may have no row yet.
-- name: FilterSnapshots :many
SELECT id, org_id, kind, (scope IS NOT NULL)::boolean AS stored, extract(epoch FROM now() - used_at)::float8 AS unused_seconds, node
FROM snapshots WHERE id = ANY (@ids::text[])
UNION ALL
SELECT s.pause_id, s.org_id, '', false, 0, s.node FROM sandboxes s
WHERE s.pause_id = ANY (@ids::text[]) AND s.pause_id <> '' AND s.ended_at IS NULL AND NOT EXISTS (SELECT FROM snapshots n WHERE n.id = s.pause_id);

-- name: SweepSnapshots :exec
DELETE FROM snapshots WHERE id IN (SELECT n.id FROM snapshots n WHERE CASE n.kind
    WHEN 'pause' THEN NOT EXISTS (SELECT FROM sandboxes s WHERE s.pause_id = n.id AND s.pause_id <> '' AND s.ended_at IS NULL)
    WHEN 'fork' THEN NOT EXISTS (SELECT FROM sandboxes s WHERE s.origin_id = n.id AND s.origin_id <> '' AND s.ended_at IS NULL)
    WHEN 'volume' THEN coalesce(n.storing_at, n.created_at) < now() - interval '1 minute' AND NOT EXISTS (SELECT FROM volumes v WHERE v.snapshot_id = n.id)
    WHEN 'checkpoint' THEN (n.scope IS NULL OR n.storing_at IS NOT NULL) AND coalesce(n.storing_at, n.created_at) < now() - interval '1 minute'
    END FOR UPDATE SKIP LOCKED);
