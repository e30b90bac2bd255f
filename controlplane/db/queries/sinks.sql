-- name: LockSinks :exec
SELECT pg_advisory_xact_lock(hashtextextended('sinks ' || sqlc.arg(org_id)::text, 0));

-- name: CountSinks :one
SELECT count(*) FROM sinks WHERE org_id = $1;

-- name: InsertSink :one
INSERT INTO sinks (id, org_id, name, kind, streams, address, sealed, cursor) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (org_id, name) DO NOTHING RETURNING *;

-- name: GetSink :one
SELECT * FROM sinks WHERE org_id = $1 AND name = $2;

-- name: LockSink :one
SELECT * FROM sinks WHERE org_id = $1 AND name = $2 FOR NO KEY UPDATE;

-- name: ListSinks :many
SELECT * FROM sinks WHERE org_id = $1 ORDER BY name;

-- name: ChangeSink :one
UPDATE sinks SET streams = $3, address = $4, sealed = $5, paused = $6, cursor = $7, batch_end = $8, replay = $9, reached = $10,
    version = version + 1, batch_sent = 0, refused_size = 0, refused_seq = 0, failures = 0, problem = '', due_at = now()
WHERE org_id = $1 AND id = $2 RETURNING *;

-- name: WakeSink :exec
UPDATE sinks SET due_at = now() WHERE org_id = $1 AND id = $2 AND failures > 0;

-- name: DeleteSink :one
DELETE FROM sinks WHERE org_id = $1 AND name = $2 RETURNING id;

-- The oldest record that is kept, and the newest.
-- name: GetSinkBounds :one
SELECT coalesce(min(first_seq), 1)::bigint AS first, coalesce(max(seq), 0)::bigint AS last FROM audit_heads WHERE org_id = $1;

-- A node's records arrive late, so the earliest by time need not be the first in the chain. Zero means that there is none.
-- name: FindRecordSince :one
SELECT coalesce(min(seq + 0), 0)::bigint FROM audit_chain WHERE org_id = $1 AND at >= $2;

-- name: GetRecordTime :one
SELECT at FROM audit_chain WHERE org_id = $1 AND seq > $2 ORDER BY seq LIMIT 1;

-- Sinks that are failing have their own number of places, so that they can't take those of the others.
-- name: ClaimSinks :many
WITH due AS (
    SELECT s.id, s.lease, s.failures > 0 AS failing, row_number() OVER (PARTITION BY s.failures > 0 ORDER BY s.due_at) AS place
    FROM sinks s JOIN audit_heads h ON h.org_id = s.org_id
    WHERE NOT s.paused AND s.cursor < h.seq AND s.due_at <= now() AND s.leased_until <= now()
), free AS (
    SELECT s.id FROM sinks s JOIN due ON due.id = s.id AND due.lease = s.lease
    WHERE due.place <= CASE WHEN due.failing THEN sqlc.arg(failing)::integer ELSE sqlc.arg(healthy)::integer END
        AND NOT s.paused AND s.due_at <= now() AND s.leased_until <= now()
    FOR NO KEY UPDATE OF s SKIP LOCKED
)
UPDATE sinks SET lease = lease + 1, leased_until = now() + make_interval(secs => sqlc.arg(seconds)::float8)
WHERE id IN (SELECT id FROM free) RETURNING *;

-- name: RenewSinkLease :execrows
UPDATE sinks SET leased_until = now() + make_interval(secs => sqlc.arg(seconds)::float8) WHERE org_id = $1 AND id = $2 AND lease = $3 AND version = $4;

-- name: SaveSinkProgress :execrows
UPDATE sinks SET cursor = $5, batch_end = $6, batch_sent = $7, refused_size = $8, refused_seq = $9, missed = $10, failures = $11, problem = $12, delivered_at = $13,
    due_at = now() + make_interval(secs => sqlc.arg(wait)::float8)
WHERE org_id = $1 AND id = $2 AND lease = $3 AND version = $4;

-- name: ReleaseSink :exec
UPDATE sinks SET leased_until = now() WHERE org_id = $1 AND id = $2 AND lease = $3;

-- name: LogSinkDelivery :exec
WITH counted AS (UPDATE sinks s SET logged = logged + 1 WHERE s.org_id = $1 AND s.id = $2 RETURNING s.org_id, s.id, s.logged)
INSERT INTO sink_deliveries (org_id, sink_id, slot, number, at, state, content, first_seq, last_seq, items, detail, duration_ms)
SELECT c.org_id, c.id, c.logged % sqlc.arg(slots)::bigint, c.logged, $3, $4, $5, $6, $7, $8, $9, $10 FROM counted c
ON CONFLICT (sink_id, slot) DO UPDATE SET number = excluded.number, at = excluded.at, state = excluded.state, content = excluded.content,
    first_seq = excluded.first_seq, last_seq = excluded.last_seq, items = excluded.items, detail = excluded.detail, duration_ms = excluded.duration_ms;

-- name: ListSinkDeliveries :many
SELECT * FROM sink_deliveries WHERE org_id = $1 AND sink_id = $2 ORDER BY number DESC;
