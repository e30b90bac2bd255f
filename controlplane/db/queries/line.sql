-- Joins the line, or stays in it. With anew, it gives back what it was granted. Finds no row if the line is full.
-- name: PutTicket :one
INSERT INTO tickets_in_line AS t (id, org_id, project, key_id, vcpu, memory_mib, totals, nodes, begun, joined_at, lapses_at)
SELECT @id, @org_id, @project, @key_id, @vcpu, @memory_mib, @totals, @nodes::text[], @begun,
    coalesce(sqlc.narg(joined_at)::timestamptz, now()), now() + make_interval(secs => @seconds::float8)
WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL AND (sqlc.narg(joined_at)::timestamptz IS NOT NULL
    OR (SELECT count(*) FROM tickets_in_line o WHERE o.org_id = @org_id AND o.lapses_at > now()) < @most::integer)
ON CONFLICT (id) DO UPDATE SET totals = excluded.totals, nodes = excluded.nodes, lapses_at = excluded.lapses_at,
    granted = t.granted AND NOT @anew::boolean, node = CASE WHEN @anew::boolean THEN '' ELSE t.node END
RETURNING joined_at, granted, node;

-- name: DeleteTicket :exec
DELETE FROM tickets_in_line WHERE id = $1 AND set_config('synchronous_commit', 'off', true) IS NOT NULL;

-- name: DeleteLapsedTickets :exec
DELETE FROM tickets_in_line WHERE id IN (SELECT t.id FROM tickets_in_line t WHERE t.lapses_at <= now() FOR UPDATE SKIP LOCKED);

-- name: CountTickets :one
SELECT count(*) FROM tickets_in_line WHERE org_id = $1 AND lapses_at > now();

-- name: ServeLine :exec
SELECT serve_line(@org_id::text) WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL
    AND EXISTS (SELECT FROM tickets_in_line t WHERE t.org_id = @org_id::text AND NOT t.granted);

-- In the order in which they get nodes: each org's first, starting with the org that has gone without for longest, then each one's second.
-- name: ListGrantedTickets :many
SELECT t.id, t.org_id, t.nodes, t.node FROM (
    SELECT g.id, g.org_id, g.nodes, g.node, g.joined_at,
        row_number() OVER (PARTITION BY g.org_id, g.node = '' ORDER BY g.begun DESC, g.joined_at, g.id) AS place,
        row_number() OVER (PARTITION BY g.org_id, g.node = '', g.nodes ORDER BY g.begun DESC, g.joined_at, g.id) AS among_alike
    FROM tickets_in_line g WHERE g.granted AND g.lapses_at > now()
) t LEFT JOIN turns u ON u.org_id = t.org_id
WHERE t.node <> '' OR t.among_alike <= 64 ORDER BY t.place, u.served_at NULLS FIRST, t.joined_at;

-- name: LockPlaces :exec
SELECT pg_advisory_xact_lock(hashtextextended('places on nodes', 0)), set_config('synchronous_commit', 'off', true);

-- Of the places on those nodes, how many are taken or given. With orgs, only theirs, by org.
-- name: CountPlaces :many
SELECT node, (CASE WHEN sqlc.narg(orgs)::text[] IS NULL THEN '' ELSE org_id END)::text AS org_id, count(*) AS taken FROM (
    SELECT r.node, r.org_id FROM residents r
    UNION ALL
    SELECT t.node, t.org_id FROM tickets_in_line t WHERE t.node <> '' AND t.lapses_at > now()
) places WHERE node = ANY (@nodes::text[]) AND (sqlc.narg(orgs)::text[] IS NULL OR org_id = ANY (sqlc.narg(orgs)::text[])) GROUP BY 1, 2;

-- Passes over a ticket that someone else is at, who may be waiting for another that this transaction has.
-- name: GivePlace :execrows
WITH given AS (
    UPDATE tickets_in_line SET node = @node WHERE id = (SELECT t.id FROM tickets_in_line t WHERE t.id = @id AND t.granted FOR UPDATE SKIP LOCKED)
    RETURNING org_id
)
INSERT INTO turns (org_id, served_at) SELECT org_id, clock_timestamp() FROM given
ON CONFLICT (org_id) DO UPDATE SET served_at = excluded.served_at;
