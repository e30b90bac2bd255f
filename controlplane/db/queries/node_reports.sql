-- name: HasHostedOrg :one
SELECT (EXISTS (SELECT FROM sandboxes s WHERE s.node = @node AND s.org_id = @org_id AND s.ended_at IS NULL)
    OR EXISTS (SELECT FROM sandboxes s WHERE s.node = @node AND s.org_id = @org_id)
    OR EXISTS (SELECT FROM sandboxes s JOIN former_nodes f ON f.sandbox_id = s.id WHERE f.node = @node AND s.org_id = @org_id))::boolean;

-- All that a sandbox can fill.
-- name: GetSandboxRoom :one
SELECT (s.disk_mib + s.memory_mib + coalesce((SELECT sum((v ->> 'size_mib')::bigint) FROM jsonb_array_elements(s.volumes) v), 0))::bigint AS mib
FROM sandboxes s WHERE s.org_id = $1 AND s.id = $2;
