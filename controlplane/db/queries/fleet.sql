-- An empty name is any. A search with a "=" is a label.
-- name: PageNodes :many
SELECT sqlc.embed(n), coalesce(o.name, '')::text AS org_name,
    (SELECT count(*) FROM residents r WHERE r.node = n.name) AS sandboxes,
    (SELECT count(*) FROM moves m JOIN sandboxes s ON s.id = m.sandbox_id
        WHERE m.node = n.name AND s.pause_id <> '' AND s.pause_reason = 'drain' AND s.ended_at IS NULL
          AND NOT EXISTS (SELECT FROM residents r WHERE r.id = s.id AND r.node = n.name)) AS on_their_way,
    (SELECT count(*) FROM stuck_moves m WHERE m.node = n.name) AS stuck,
    (SELECT count(*) FROM sole_snapshots p WHERE p.node = n.name) AS snapshots
FROM nodes n LEFT JOIN orgs o ON o.id = n.org_id
WHERE n.removed_at IS NULL AND @name::text IN ('', n.name) AND n.name > @after::text
  AND (strpos(n.name, lower(@search::text)) > 0 OR n.labels ->> split_part(@search::text, '=', 1) = split_part(@search::text, '=', 2))
ORDER BY n.name LIMIT @page_size;

-- name: ListStuckMoves :many
SELECT sandbox_id, org_id, obstacle FROM stuck_moves WHERE node = @node ORDER BY sandbox_id LIMIT @most;

-- name: GetDrain :one
SELECT drain_started_at, drain_restarts FROM nodes WHERE name = $1;

-- name: SetNodeCap :exec
UPDATE nodes SET cap = nullif(@cap::integer, 0) WHERE name = @name;

-- name: CordonNode :exec
UPDATE nodes SET cordoned_at = coalesce(cordoned_at, now()) WHERE name = $1;

-- name: DrainNode :exec
UPDATE nodes SET cordoned_at = coalesce(cordoned_at, now()), drain_started_at = coalesce(drain_started_at, now()), drain_restarts = @restarts WHERE name = @name;

-- name: UncordonNode :exec
UPDATE nodes SET cordoned_at = NULL, drain_started_at = NULL, drain_restarts = false WHERE name = $1;

-- The constraint that keeps the node from taking that many more, if any.
-- name: TryNode :one
SELECT try_node(@node::text, @more::integer)::text;

-- For a create whose node has turned it down. Nobody has seen the sandbox run.
-- name: PlaceSandboxAnew :one
UPDATE sandboxes SET node = @node, runtime = @runtime, tier = @tier, capabilities = @capabilities, template_digest = @template_digest, attended_at = now()
WHERE org_id = @org_id AND id = @id AND node = @former AND state = 'starting' AND epoch = 0
RETURNING *;
