-- Of those that the node has, or had. Until is when it should have stopped running each.
-- name: ListMeteredSandboxes :many
SELECT s.id, s.org_id, s.project, s.created_by, s.vcpu, s.memory_mib, o.plan, (SELECT payments_since FROM installation) AS payments_since,
    coalesce(least(s.ending_at, CASE WHEN s.node <> @node THEN f.left_at END), '9999-01-01Z')::timestamptz AS until, f.left_at
FROM sandboxes s JOIN orgs o ON o.id = s.org_id LEFT JOIN former_nodes f ON f.sandbox_id = s.id AND f.node = @node
WHERE s.id = ANY (@ids::text[]) AND (s.node = @node OR f.node IS NOT NULL);

-- name: ListOutages :many
SELECT began_at, coalesce(ended_at, '9999-01-01Z')::timestamptz AS ended_at FROM outages WHERE node = @node AND (ended_at IS NULL OR ended_at > @since::timestamptz);

-- name: ListFormerPlans :many
SELECT * FROM former_plans WHERE org_id = ANY (@org_ids::text[]) AND until > @since ORDER BY until;

-- In one order, so that two reports can't deadlock.
-- name: LockUsage :many
INSERT INTO usage_totals AS t (org_id, billable, fresh) SELECT DISTINCT id, 0, true FROM unnest(@org_ids::text[]) id ORDER BY id
ON CONFLICT (org_id) DO UPDATE SET fresh = true
RETURNING t.org_id, t.stored_until;

-- name: ListUsageWindows :many
SELECT w.* FROM usage_windows w JOIN (SELECT unnest(@sandbox_ids::text[]) AS id, unnest(@starts::timestamptz[]) AS start) wanted
    ON w.sandbox_id = wanted.id AND w.started_at = wanted.start;

-- name: PutUsageWindows :exec
INSERT INTO usage_windows SELECT (r).* FROM json_populate_recordset(NULL::usage_windows, @windows::json) r
ON CONFLICT (org_id, started_at, sandbox_id) DO UPDATE
SET costs = excluded.costs, ended_at = excluded.ended_at, running_ms = excluded.running_ms, cpu_ms = excluded.cpu_ms, egress_bytes = excluded.egress_bytes,
    lost_ms = excluded.lost_ms, lost_cpu_ms = excluded.lost_cpu_ms, lost_egress_bytes = excluded.lost_egress_bytes;

-- name: AddUsage :exec
WITH days AS (
    INSERT INTO usage_days AS d SELECT (r).* FROM json_populate_recordset(NULL::usage_days, @days::json) r ON CONFLICT (org_id, day, project, key_id, meter) DO UPDATE
    SET quantity = d.quantity + excluded.quantity, cost = d.cost + excluded.cost, billable = d.billable + excluded.billable)
UPDATE usage_totals t SET billable = t.billable + a.billable
FROM (SELECT e ->> 'org_id' AS id, sum((e ->> 'billable')::bigint) AS billable FROM json_array_elements(@days::json) e GROUP BY 1) a
WHERE a.id = t.org_id AND a.billable > 0;

-- Those that store anything, and have not had it counted lately.
-- name: ListOrgsToWeigh :many
SELECT o.id FROM store_keys k JOIN orgs o ON o.id = k.org_id AND o.deleted_at IS NULL LEFT JOIN usage_totals t ON t.org_id = o.id
WHERE t.stored_until IS NULL OR t.stored_until <= @before::timestamptz;

-- name: ListStoredItems :many
SELECT i.project::text AS project, i.sandbox_id::text AS sandbox_id, coalesce(s.created_by, '')::text AS key_id, i.bytes::bigint AS bytes,
    greatest(i.created_at, (SELECT metered_since FROM installation))::timestamptz AS since, (SELECT o.plan FROM orgs o WHERE o.id = @org_id) AS plan
FROM stored_items i LEFT JOIN sandboxes s ON s.id = i.sandbox_id WHERE i.org_id = @org_id;

-- name: ListStorageWindows :many
SELECT * FROM storage_windows WHERE org_id = @org_id AND started_at >= @since;

-- name: PutStorageWindows :exec
WITH counted AS (UPDATE usage_totals t SET stored_until = @until::timestamptz WHERE t.org_id = @org_id)
INSERT INTO storage_windows SELECT (r).* FROM json_populate_recordset(NULL::storage_windows, @windows::json) r
ON CONFLICT (org_id, started_at, project, sandbox_id) DO UPDATE SET kib_seconds = excluded.kib_seconds, cost = excluded.cost;

-- name: DropOldWindows :exec
WITH stored AS (DELETE FROM storage_windows w USING usage_totals t WHERE w.org_id = t.org_id AND w.started_at < @before),
    past AS (DELETE FROM outages WHERE ended_at < @before)
DELETE FROM usage_windows w USING usage_totals t WHERE w.org_id = t.org_id AND w.started_at < @before;

-- name: NameKeys :many
SELECT c.id, (CASE c.kind WHEN 'key' THEN c.name ELSE a.email END)::text AS name
FROM credentials c JOIN accounts a ON a.id = c.account_id WHERE c.org_id = @org_id AND c.id = ANY (@ids::text[]);

-- name: GetPlanName :one
SELECT coalesce((SELECT plan FROM orgs WHERE id = $1), '')::text;
