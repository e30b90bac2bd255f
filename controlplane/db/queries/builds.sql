-- The project's oldest that have ended make room.
-- name: InsertBuild :one
WITH dropped AS (DELETE FROM template_builds WHERE id IN (
    SELECT b.id FROM template_builds b WHERE b.org_id = @org_id AND b.project = @project AND b.ended_at IS NOT NULL
    ORDER BY b.created_at DESC OFFSET sqlc.arg(kept)::integer FOR UPDATE SKIP LOCKED))
INSERT INTO template_builds (id, org_id, project, name, tags, source, actor_kind, actor_id, shape)
VALUES (@id, @org_id, @project, @name, @tags, @source, @actor_kind, @actor_id, @shape) RETURNING *;

-- name: CountOpenBuilds :one
SELECT count(*) FROM template_builds WHERE org_id = $1 AND ended_at IS NULL;

-- name: GetBuild :one
SELECT * FROM template_builds WHERE org_id = $1 AND project = $2 AND id = $3;

-- name: ListBuilds :many
SELECT * FROM template_builds
WHERE org_id = @org_id AND project = @project AND @name::text IN ('', name) AND (created_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- One that has published its template is past canceling.
-- name: CancelBuild :one
UPDATE template_builds SET state = CASE WHEN state = 'building' AND digest = '' THEN 'canceling' ELSE state END
WHERE org_id = $1 AND project = $2 AND id = $3 RETURNING *;

-- It can be repeated, with the same data or more. It finds no row once the build has ended.
-- name: AttendBuild :one
WITH build AS (
    UPDATE template_builds b SET attended_at = now(), log_bytes = sqlc.arg(start)::bigint + length(sqlc.arg(data)::bytea)
    WHERE b.org_id = @org_id AND b.id = @id AND b.ended_at IS NULL RETURNING b.id, b.state),
added AS (
    INSERT INTO template_build_logs (build_id, start, data, line) SELECT build.id, sqlc.arg(start)::bigint, sqlc.arg(data)::bytea, sqlc.arg(line)::integer FROM build
    WHERE length(sqlc.arg(data)::bytea) > 0 ON CONFLICT (build_id, start) DO UPDATE SET data = excluded.data)
SELECT state FROM build;

-- name: SetBuildDigest :one
UPDATE template_builds SET digest = CASE WHEN state = 'building' THEN @digest::text ELSE '' END WHERE org_id = @org_id AND id = @id RETURNING state;

-- name: EndBuild :exec
UPDATE template_builds SET ended_at = now(), state = CASE WHEN digest <> '' THEN 'succeeded' ELSE @state::text END,
    error = CASE WHEN digest = '' THEN sqlc.narg(error)::jsonb END
WHERE org_id = @org_id AND id = @id AND ended_at IS NULL;

-- name: EndUnattendedBuilds :exec
UPDATE template_builds SET ended_at = now(), state = CASE WHEN digest <> '' THEN 'succeeded' ELSE 'interrupted' END,
    error = CASE WHEN digest = '' THEN sqlc.arg(error)::jsonb END
WHERE ended_at IS NULL AND attended_at < now() - make_interval(secs => sqlc.arg(seconds)::float8);

-- name: DropOldBuilds :exec
DELETE FROM template_builds WHERE id IN (
    SELECT b.id FROM template_builds b WHERE b.ended_at < now() - make_interval(days => sqlc.arg(days)::integer) LIMIT 100 FOR UPDATE SKIP LOCKED);

-- From the part that has the offset.
-- name: ReadBuildLog :many
SELECT l.start, l.data FROM template_build_logs l JOIN template_builds b ON b.id = l.build_id
WHERE b.org_id = @org_id AND l.build_id = @id
    AND l.start >= (SELECT max(f.start) FROM template_build_logs f WHERE f.build_id = @id AND f.start <= sqlc.arg(position)::bigint)
ORDER BY l.start LIMIT 500;
