-- The project's oldest make room, as a client that fails before it starts a build never says so.
-- name: InsertPendingBuild :exec
WITH dropped AS (DELETE FROM pending_builds WHERE id IN (
    SELECT b.id FROM pending_builds b WHERE b.org_id = @org_id AND b.project = @project
    ORDER BY b.created_at DESC OFFSET sqlc.arg(kept)::integer FOR UPDATE SKIP LOCKED))
INSERT INTO pending_builds (id, org_id, project, name, tags, shape) VALUES (@id, @org_id, @project, @name, @tags, @shape);

-- name: GetPendingBuild :one
SELECT * FROM pending_builds WHERE org_id = $1 AND project = $2 AND id = $3;

-- name: ListPendingBuilds :many
SELECT * FROM pending_builds WHERE org_id = @org_id AND project = @project AND name = ANY (@names::text[]);

-- name: TakePendingBuild :one
DELETE FROM pending_builds WHERE org_id = $1 AND project = $2 AND id = $3 RETURNING id;

-- name: DropOldPendingBuilds :exec
DELETE FROM pending_builds WHERE created_at < now() - make_interval(secs => sqlc.arg(seconds)::float8);

-- From the part that has the line.
-- name: ReadBuildLines :many
SELECT coalesce(l.line, 0)::integer AS line, l.stored_at, l.data FROM template_build_logs l JOIN template_builds b ON b.id = l.build_id
WHERE b.org_id = @org_id AND l.build_id = @id
    AND l.start >= (SELECT coalesce(max(f.start), 0) FROM template_build_logs f WHERE f.build_id = @id AND f.line <= sqlc.arg(position)::integer)
ORDER BY l.start LIMIT @parts;

-- By a build's id if there is one, and else by tag.
-- name: FindTemplateVersion :one
SELECT t.digest, t.shape, coalesce(nullif(@build_id::text, ''), nullif(g.build_id, ''), t.id)::text AS build_id
FROM templates t LEFT JOIN template_tags g ON g.org_id = t.org_id AND g.name = t.name AND g.digest = t.digest AND g.tag = @tag
WHERE t.org_id = @org_id AND t.name = @name AND CASE @build_id::text WHEN '' THEN g.tag IS NOT NULL
    ELSE t.id = @build_id::text OR t.digest = (SELECT b.digest FROM template_builds b WHERE b.org_id = @org_id AND b.id = @build_id::text) END
LIMIT 1;

-- name: PageTemplateNames :many
SELECT known.name, min(known.created_at)::timestamptz AS created_at, min(known.id)::text AS id FROM (
    SELECT t.name, t.created_at, t.id FROM templates t WHERE t.org_id = @org_id
    UNION ALL SELECT b.name, b.created_at, b.id FROM template_builds b WHERE b.org_id = @org_id AND b.project = @project AND b.digest = '' AND NOT b.forgotten
    UNION ALL SELECT p.name, p.created_at, p.id FROM pending_builds p WHERE p.org_id = @org_id AND p.project = @project) known
GROUP BY known.name HAVING (min(known.created_at), min(known.id)) < (@before_time::timestamptz, @before_id::text)
ORDER BY 2 DESC, 3 DESC LIMIT @page_size;

-- name: ListVersionsOf :many
SELECT id, name, digest, shape, created_at FROM templates WHERE org_id = @org_id AND name = ANY (@names::text[]);

-- name: ListTagsOf :many
SELECT * FROM template_tags WHERE org_id = @org_id AND name = ANY (@names::text[]) ORDER BY tag;

-- name: ListBuildsOf :many
SELECT * FROM template_builds WHERE org_id = @org_id AND project = @project AND name = ANY (@names::text[]) AND NOT forgotten;

-- name: CountSandboxesOf :many
SELECT template, count(*) AS sandboxes, max(created_at)::timestamptz AS latest FROM sandboxes
WHERE org_id = @org_id AND project = @project AND template = ANY (@names::text[]) AND NOT build GROUP BY template;

-- Those under way are canceled, or they would bring the template back. It counts those that made no version.
-- name: ForgetBuilds :one
WITH pending AS (DELETE FROM pending_builds p WHERE p.org_id = @org_id AND p.project = @project AND p.name = @name RETURNING p.id),
begun AS (
    UPDATE template_builds b SET forgotten = true, state = CASE WHEN b.state = 'building' AND b.digest = '' THEN 'canceling' ELSE b.state END
    WHERE b.org_id = @org_id AND b.project = @project AND b.name = @name AND NOT b.forgotten RETURNING b.digest)
SELECT ((SELECT count(*) FROM pending) + (SELECT count(*) FROM begun WHERE digest = ''))::bigint;

-- name: DeleteTags :exec
DELETE FROM template_tags WHERE org_id = @org_id AND name = @name AND tag = ANY (@tags::text[]);

-- A snapshot without a tag goes by its own name and by its id, under the default tag.
-- A name that a template has is the template's, or whoever may take a snapshot could replace that.
-- name: ListTaggedSnapshots :many
SELECT n.id, n.created_at, (CASE WHEN t.id IS NULL AND coalesce(g.name, n.name) <> ALL (@builtin::text[] || n.id) THEN coalesce(g.name, n.name) ELSE '' END)::text AS name,
    coalesce(g.tag, @default_tag::text)::text AS tag
FROM snapshots n LEFT JOIN snapshot_tags g ON g.snapshot_id = n.id
LEFT JOIN templates t ON t.id = (SELECT s.id FROM templates s WHERE s.org_id = n.org_id AND s.name = coalesce(g.name, n.name) LIMIT 1)
WHERE n.org_id = @org_id AND n.project = @project AND n.kind = 'named' AND n.scope IS NOT NULL AND @sandbox_id::text IN ('', n.sandbox_id)
  AND (@name::text = '' OR (n.id = @name::text OR t.id IS NULL AND @name::text <> ALL (@builtin::text[])) AND n.id = ANY (ARRAY(
      SELECT f.snapshot_id FROM snapshot_tags f WHERE f.org_id = @org_id AND f.project = @project AND f.name = @name::text
      UNION SELECT o.id FROM snapshots o WHERE o.org_id = @org_id AND o.project = @project AND (o.id = @name::text OR o.name = @name::text))))
  AND @tag::text IN ('', coalesce(g.tag, @default_tag::text))
  AND (n.created_at, n.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY n.created_at DESC, n.id DESC LIMIT @page_size;

-- name: TakeSnapshotTag :one
DELETE FROM snapshot_tags WHERE org_id = $1 AND project = $2 AND name = $3 AND tag = $4 RETURNING snapshot_id;

-- name: InsertSnapshotTag :exec
INSERT INTO snapshot_tags (org_id, project, name, tag, snapshot_id) VALUES ($1, $2, $3, $4, $5);
