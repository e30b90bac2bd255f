-- name: SumUsageHours :many
SELECT s.id, s.created_at, s.ending_at, h.hour::timestamptz AS hour,
    coalesce(sum(w.running_ms), 0)::bigint AS running_ms, coalesce(sum(w.egress_bytes), 0)::bigint AS egress_bytes
FROM (SELECT DISTINCT unnest(@sandbox_ids::text[]) AS id, unnest(@hours::timestamptz[]) AS hour) h
JOIN sandboxes s ON s.id = h.id
LEFT JOIN usage_windows w ON w.sandbox_id = h.id AND w.started_at >= h.hour AND w.started_at < h.hour + interval '1 hour'
GROUP BY s.id, h.hour;
