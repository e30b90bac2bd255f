-- For /metrics. Each reads only what is live or waiting, so none grows with the installation's past.

-- name: CountLiveSandboxes :many
SELECT (CASE WHEN lost_at IS NULL THEN state ELSE 'lost' END)::text AS state, count(*) AS sandboxes, sum(vcpu)::bigint AS vcpu, sum(memory_mib)::bigint AS memory_mib
FROM sandboxes WHERE ended_at IS NULL GROUP BY 1;

-- name: ListNodeConditions :many
SELECT name, (CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN lost_at IS NOT NULL AND heard_at IS NOT NULL THEN 'lost'
    WHEN cordoned_at IS NOT NULL THEN 'cordoned' ELSE '' END)::text AS condition, certificate_expires_at
FROM nodes WHERE removed_at IS NULL;

-- name: MeasureLine :many
SELECT granted, count(*) AS creates, extract(epoch FROM now() - min(joined_at))::float8 AS seconds
FROM tickets_in_line WHERE lapses_at > now() GROUP BY granted;

-- A replay is not lag.
-- name: MeasureSinks :many
SELECT s.failures > 0 AS failing, count(*) AS sinks, coalesce(extract(epoch FROM now() - min(c.at)), 0)::float8 AS seconds
FROM sinks s JOIN audit_heads h ON h.org_id = s.org_id
LEFT JOIN LATERAL (SELECT at FROM audit_chain WHERE org_id = s.org_id COLLATE "C" AND seq = greatest(s.cursor, s.reached) + 1 LIMIT 1) c ON true
WHERE NOT s.paused AND s.cursor < h.seq GROUP BY 1;

-- name: MeasureBacklogs :one
SELECT r.records::bigint AS records, coalesce(extract(epoch FROM now() - r.oldest), 0)::float8 AS record_seconds,
    e.events::bigint AS meter_events, coalesce(extract(epoch FROM now() - e.oldest), 0)::float8 AS meter_seconds,
    (SELECT count(*) FROM usage_totals WHERE fresh) AS unsettled_orgs,
    (SELECT count(*) FROM billing_accounts WHERE due_at <= now() AND failures > 0) AS failing_orgs,
    (SELECT count(*) FROM billing_differences) AS differences,
    (SELECT count(*) FROM stuck_moves) AS stuck_moves,
    (SELECT count(*) FROM template_builds WHERE ended_at IS NULL) AS builds
FROM (SELECT count(*) AS records, min(q.at) AS oldest FROM (SELECT at FROM records LIMIT @most_records) q) r,
    (SELECT count(*) AS events, min(created_at) AS oldest FROM meter_events WHERE state = 'pending') e;
