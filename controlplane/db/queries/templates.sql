-- By digest if there is one, and else by tag.
-- name: GetTemplate :one
SELECT sqlc.embed(t), ARRAY(SELECT g.tag FROM template_tags g WHERE g.org_id = t.org_id AND g.name = t.name AND g.digest = t.digest ORDER BY g.tag)::text[] AS tags
FROM templates t
WHERE t.org_id = @org_id AND t.name = @name AND t.digest = coalesce(nullif(@digest::text, ''),
    (SELECT g.digest FROM template_tags g WHERE g.org_id = @org_id AND g.name = @name AND g.tag = @tag));

-- name: ListTemplates :many
SELECT sqlc.embed(t), ARRAY(SELECT g.tag FROM template_tags g WHERE g.org_id = t.org_id AND g.name = t.name AND g.digest = t.digest ORDER BY g.tag)::text[] AS tags
FROM templates t
WHERE t.org_id = @org_id AND (@name::text = '' OR t.name = @name) AND (t.created_at, t.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY t.created_at DESC, t.id DESC LIMIT @page_size;

-- name: ListTemplateNames :many
SELECT (name || ':' || tag)::text FROM template_tags WHERE org_id = @org_id ORDER BY name = @name DESC, name, tag LIMIT 20;

-- Writers of one org's templates take turns, so that its counts stay as they were read.
-- name: LockTemplates :exec
SELECT pg_advisory_xact_lock(hashtextextended('templates ' || @org_id::text, 0));

-- name: CountTemplates :one
SELECT (SELECT count(*) FROM templates t WHERE t.org_id = $1) AS versions, (SELECT count(*) FROM template_tags g WHERE g.org_id = $1) AS tags;

-- name: InsertTemplate :exec
INSERT INTO templates (id, org_id, name, digest, scope, object, size, shape) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (org_id, name, digest) DO NOTHING;

-- name: SetTags :exec
INSERT INTO template_tags (org_id, name, tag, digest, build_id) SELECT @org_id, @name, unnest(@tags::text[]), @digest, @build_id
ON CONFLICT (org_id, name, tag) DO UPDATE SET digest = excluded.digest, build_id = excluded.build_id, assigned_at = now();

-- name: DeleteTag :exec
DELETE FROM template_tags WHERE org_id = $1 AND name = $2 AND tag = $3;

-- Without a digest, all of that name. Their objects count as just used, as a create may have looked one up.
-- name: DeleteTemplates :one
WITH gone AS (DELETE FROM templates t WHERE t.org_id = @org_id AND t.name = @name AND @digest::text IN ('', t.digest) RETURNING t.scope, t.object),
touched AS (UPDATE store_objects o SET used_at = now() FROM gone WHERE o.scope = gone.scope AND o.name = gone.object)
SELECT count(*) FROM gone;

-- name: NoteImageSize :exec
INSERT INTO image_sizes (org_id, scope, object, size) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING;
