-- Records the nodes that a replica has heard, how many seconds ago, and their leases. It returns the database's time,
-- the nodes that it took as they are not revoked, and those of them that were lost. A hundredth is allowed for the rates of two clocks.
-- name: HearNodes :one
WITH heard AS (
    SELECT n.name, n.lost_at, n.heard_at, h.ago, h.lease
    FROM nodes n JOIN (SELECT unnest(@names::text[]) AS name, unnest(@agos::float8[]) AS ago, unnest(@leases::float8[]) AS lease) h USING (name)
    WHERE n.revoked_at IS NULL ORDER BY n.name FOR NO KEY UPDATE OF n
), taken AS (
    UPDATE nodes n SET heard_at = greatest(n.heard_at, now() - make_interval(secs => h.ago)), lost_at = NULL,
        lease_seconds = h.lease * 1.01, lease_ends_at = greatest(n.lease_ends_at, now() + make_interval(secs => h.lease * 1.01))
    FROM heard h WHERE n.name = h.name
    RETURNING n.name, h.lost_at IS NOT NULL AND h.heard_at IS NOT NULL AS was_lost
)
SELECT now()::timestamptz AS at, ARRAY(SELECT name FROM taken)::text[] AS taken, ARRAY(SELECT name FROM taken WHERE was_lost)::text[] AS found;

-- Silence counts only from when the replica began to listen. A whole lease then follows, whatever a database that was restored has forgotten.
-- One that has sandboxes and was never heard has had its lease from an older Hutch.
-- name: LoseNodes :many
UPDATE nodes n SET lost_at = greatest(n.heard_at, n.created_at, sqlc.arg(listening_since)::timestamptz),
    lease_ends_at = greatest(n.lease_ends_at, sqlc.arg(listening_since)::timestamptz + make_interval(secs => coalesce(n.lease_seconds,
        CASE WHEN EXISTS (SELECT FROM sandboxes s WHERE s.node = n.name AND s.ended_at IS NULL) THEN @unknown_lease::float8 ELSE 0 END)))
WHERE n.name IN (SELECT o.name FROM nodes o WHERE o.lost_at IS NULL AND greatest(o.heard_at, o.created_at, sqlc.arg(listening_since)::timestamptz) < @silent_before::timestamptz
    FOR NO KEY UPDATE SKIP LOCKED)
RETURNING n.name, n.heard_at, n.lease_ends_at;

-- name: ListLostNodes :many
SELECT name, (lease_ends_at <= now())::boolean AS lapsed FROM nodes WHERE lost_at IS NOT NULL;

-- The node is not heard, and so gets no renewal, until the transaction has ended.
-- name: LockLease :one
SELECT coalesce(lease_ends_at, now())::timestamptz AS ends_at, coalesce(lost_at IS NOT NULL AND lease_ends_at <= now(), false)::boolean AS lapsed, now()::timestamptz AS at
FROM nodes WHERE name = $1 FOR SHARE;

-- name: ListStaleCopies :many
SELECT sandbox_id, epoch FROM stale_copies WHERE node = $1;

-- name: DropStaleCopies :exec
DELETE FROM stale_copies c USING (SELECT unnest(@ids::text[]) AS id, unnest(@epochs::bigint[]) AS epoch) rid
WHERE c.node = @node AND c.sandbox_id = rid.id AND c.epoch = rid.epoch;
