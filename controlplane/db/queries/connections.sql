-- Replicas that read one node's spool take turns, as StoreConnections adds what a record has grown by.
-- name: LockSpool :exec
SELECT pg_advisory_xact_lock(hashtextextended('spool ' || @node::text, 0));

-- A node is believed only about sandboxes that are or were its own, and about their time there. Place is a record's in the arrays.
-- name: ListFreshFlows :many
SELECT r.place::integer AS place, s.org_id, s.project, s.lineage, s.parent_id, (c.id IS NOT NULL)::boolean AS listed
FROM (SELECT generate_subscripts(@ids::text[], 1) AS place, unnest(@ids::text[]) AS id, unnest(@sandboxes::text[]) AS sandbox_id,
    unnest(@starts::text[])::timestamptz AS started_at, unnest(@revisions::integer[]) AS revision, unnest(@ends::text[])::timestamptz AS ended_at) r
JOIN sandboxes s ON s.id = r.sandbox_id
LEFT JOIN sandbox_pasts p ON p.sandbox_id = s.id
LEFT JOIN former_nodes f ON f.sandbox_id = s.id AND f.node = @node::text AND f.node <> s.node
LEFT JOIN connections c ON (c.sandbox_id, c.started_at, c.id) = (r.sandbox_id, r.started_at, r.id)
WHERE (s.node = @node::text OR @node::text = ANY (p.nodes)) AND (c.id IS NULL OR c.revision < r.revision)
  AND greatest(r.started_at, r.ended_at) < coalesce(least(s.ended_at, f.left_at) + interval '1 day', 'infinity')
ORDER BY r.place;

-- Of those that ListFreshFlows has found. A record that is stored already changes nothing.
-- name: StoreConnections :many
WITH reported AS (
    SELECT r->>'sandbox_id' AS sandbox_id, r->>'id' AS id, (r->>'revision')::integer AS revision,
        (r->>'started_at')::timestamptz AS started_at, (r->>'ended_at')::timestamptz AS ended_at,
        r->>'protocol' AS protocol, r->>'host' AS host, (r->>'port')::integer AS port, r->>'request' AS request,
        ARRAY(SELECT jsonb_array_elements_text(r->'secrets')) AS secrets, r->>'verdict' AS verdict, r->>'rule' AS rule,
        (r->>'bytes_sent')::bigint AS bytes_sent, (r->>'bytes_received')::bigint AS bytes_received
    FROM jsonb_array_elements(@records::jsonb) r
), fresh AS (
    SELECT s.org_id, r.*, c.id IS NULL AS added,
        r.bytes_sent - coalesce(c.bytes_sent, 0) AS more_sent, r.bytes_received - coalesce(c.bytes_received, 0) AS more_received
    FROM reported r
    JOIN sandboxes s ON s.id = r.sandbox_id
    LEFT JOIN connections c ON (c.sandbox_id, c.started_at, c.id) = (r.sandbox_id, r.started_at, r.id)
    WHERE c.id IS NULL OR c.revision < r.revision
), stored AS (
    INSERT INTO connections
    SELECT org_id, sandbox_id, id, revision, started_at, ended_at, protocol, host, port, request, secrets, verdict, rule, bytes_sent, bytes_received FROM fresh
    ON CONFLICT (sandbox_id, started_at, id) DO UPDATE SET revision = excluded.revision, ended_at = excluded.ended_at, secrets = excluded.secrets,
        verdict = excluded.verdict, rule = excluded.rule, bytes_sent = excluded.bytes_sent, bytes_received = excluded.bytes_received
)
INSERT INTO traffic
SELECT f.sandbox_id, f.org_id, sum(f.more_sent), sum(f.more_received), count(*) FILTER (WHERE f.added) FROM fresh f GROUP BY f.sandbox_id, f.org_id
ON CONFLICT (sandbox_id) DO UPDATE SET bytes_sent = traffic.bytes_sent + excluded.bytes_sent,
    bytes_received = traffic.bytes_received + excluded.bytes_received, kept = traffic.kept + excluded.kept
RETURNING *;

-- Not those that are open, whose bytes would be counted twice.
-- name: DropOldestConnections :exec
WITH dropped AS (
    DELETE FROM connections c WHERE c.sandbox_id = @sandbox_id AND (c.started_at, c.id) IN (
        SELECT o.started_at, o.id FROM connections o WHERE o.sandbox_id = @sandbox_id AND o.ended_at IS NOT NULL ORDER BY o.started_at, o.id LIMIT @excess)
    RETURNING 1
)
UPDATE traffic SET kept = kept - (SELECT count(*) FROM dropped) WHERE traffic.sandbox_id = @sandbox_id;

-- name: ListConnections :many
SELECT * FROM connections
WHERE org_id = @org_id AND sandbox_id = @sandbox_id AND @verdict::text IN ('', verdict)
  AND (started_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY started_at DESC, id DESC LIMIT @page_size;

-- name: GetTraffic :one
SELECT coalesce(sum(bytes_sent), 0)::bigint AS sent, coalesce(sum(bytes_received), 0)::bigint AS received
FROM traffic WHERE org_id = $1 AND sandbox_id = $2;

-- name: ListEarlierNodes :many
SELECT unnest(nodes)::text FROM sandbox_pasts WHERE sandbox_id = $1;
