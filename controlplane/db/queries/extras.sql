-- name: SetSandboxExtras :one
UPDATE sandboxes SET extras = $3 WHERE org_id = $1 AND id = $2 RETURNING *;

-- A paused sandbox's time counts from its pause, but a shorter one leaves it an hour.
-- name: SetSandboxRetention :one
UPDATE sandboxes SET retention_seconds = @seconds::integer, noticed_at = NULL,
    delete_at = CASE WHEN state = 'paused' THEN greatest(paused_at + make_interval(secs => @seconds::integer), now() + interval '1 hour') ELSE delete_at END
WHERE org_id = @org_id AND project = @project AND id = @id
RETURNING *;

-- name: ListOldestSandboxes :many
SELECT * FROM sandboxes WHERE id = ANY (ARRAY(
    SELECT oldest.id FROM unnest(@states::text[]) AS wanted (state), LATERAL (
        SELECT s.id, s.created_at FROM sandboxes s
        WHERE s.org_id = @org_id AND s.project = @project AND (@template::text = '' OR s.template = @template)
          AND (@metadata::jsonb = '{}' OR s.metadata <> '{}' AND s.metadata @> @metadata)
          AND NOT (@no_helpers::boolean AND s.extras ->> 'helper_of' IS NOT NULL)
          AND s.state = wanted.state AND (s.created_at, s.id) > (@after_time::timestamptz, @after_id::text)
        ORDER BY s.created_at, s.id LIMIT @page_size) oldest
    ORDER BY oldest.created_at, oldest.id LIMIT @page_size))
ORDER BY created_at, id;
