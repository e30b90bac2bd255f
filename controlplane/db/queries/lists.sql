-- Which index is best depends on the values, so the first two must be planned with them.

-- The newest of each state, merged. The state is compared as a range and is part of the order, so that only an index that has it will do.
-- name: ListSandboxes :many
SELECT * FROM sandboxes WHERE id = ANY (ARRAY(
    SELECT newest.id FROM unnest(@states::text[]) AS wanted (state), LATERAL (
        SELECT s.id, s.created_at FROM sandboxes s
        WHERE s.org_id = @org_id AND s.project = @project AND (@template::text = '' OR s.template = @template)
          AND (@metadata::jsonb = '{}' OR s.metadata <> '{}' AND s.metadata @> @metadata)
          AND NOT (@no_helpers::boolean AND s.extras ->> 'helper_of' IS NOT NULL)
          AND s.state >= wanted.state AND (s.state, s.created_at, s.id) < (wanted.state, @before_time::timestamptz, @before_id::text)
        ORDER BY s.state DESC, s.created_at DESC, s.id DESC LIMIT @page_size) newest
    ORDER BY newest.created_at DESC, newest.id DESC LIMIT @page_size))
ORDER BY created_at DESC, id DESC;

-- In one pass, for when neither a state nor a template narrows it.
-- name: SearchSandboxes :many
SELECT * FROM sandboxes
WHERE org_id = @org_id AND project = @project AND state = ANY (@states::text[])
  AND (@template::text = '' OR template = @template)
  AND (@metadata::jsonb = '{}' OR metadata <> '{}' AND metadata @> @metadata)
  AND NOT (@no_helpers::boolean AND extras ->> 'helper_of' IS NOT NULL)
  AND (@parent_id::text = '' OR parent_id <> '' AND parent_id = @parent_id)
  AND (@id_prefix::text = '' OR id BETWEEN @id_prefix AND rpad(@id_prefix, 26, 'z') AND starts_with(id, @id_prefix))
  AND (created_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- name: ListNoticedSandboxes :many
SELECT * FROM sandboxes WHERE org_id = $1 AND project = $2 AND state = 'paused' AND noticed_at IS NOT NULL AND suspended_at IS NULL ORDER BY delete_at LIMIT $3;

-- The sandbox, its parent, and so on.
-- name: ListAncestors :many
WITH RECURSIVE line AS (
    SELECT s.id, s.parent_id, s.state, s.created_at FROM sandboxes s WHERE s.org_id = @org_id AND s.project = @project AND s.id = @id
    UNION ALL
    SELECT s.id, s.parent_id, s.state, s.created_at FROM line JOIN sandboxes s ON s.id = line.parent_id WHERE s.org_id = @org_id AND s.project = @project
)
SELECT id, parent_id, state, created_at FROM line LIMIT @most;

-- Generation by generation, so the limit ends the search. Forks are in their parent's project.
-- name: ListDescendants :many
WITH RECURSIVE family AS (
    SELECT s.id, s.parent_id, s.state, s.created_at FROM sandboxes s WHERE s.org_id = @org_id AND s.project = @project AND s.id = @id
    UNION ALL
    SELECT child.id, child.parent_id, child.state, child.created_at FROM family, LATERAL (
        SELECT s.id, s.parent_id, s.state, s.created_at FROM sandboxes s WHERE s.parent_id = family.id AND s.parent_id <> ''
        ORDER BY s.created_at DESC, s.id DESC LIMIT @most) child
)
SELECT id, parent_id, state, created_at FROM family LIMIT @most;

-- name: ListSandboxApprovals :many
SELECT p.id, p.state, p.action, p.actor_kind, p.actor_id, p.summary, p.digest, p.rule, p.reason, p.covers, p.not_owner,
    p.created_at, p.expires_at, p.decided_at, p.note, p.covers_until, p.used_at, coalesce(a.email, '')::text AS email
FROM approvals p LEFT JOIN accounts a ON a.id = p.decided_by
WHERE p.org_id = @org_id AND p.sandbox_id = @sandbox_id AND (p.created_at, p.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY p.created_at DESC, p.id DESC LIMIT @page_size;
