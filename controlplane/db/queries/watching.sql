-- These ask about the whole fleet at once, and find nothing while nothing happens.

-- The changes that were not committed when an earlier call gave these as its next and its open transactions.
-- name: ListRuleChanges :one
WITH news AS (SELECT org_id, node FROM rule_changes WHERE xid >= @next::bigint OR xid = ANY (@open::bigint[]))
SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS next,
    array(SELECT pg_snapshot_xip(pg_current_snapshot())::text::bigint)::bigint[] AS open,
    array(SELECT DISTINCT org_id FROM news WHERE org_id IS NOT NULL)::text[] AS org_ids,
    array(SELECT DISTINCT node FROM news WHERE node IS NOT NULL)::text[] AS nodes;

-- name: DropOldRuleChanges :exec
DELETE FROM rule_changes WHERE at < now() - interval '10 minutes';

-- name: ListNodesOfOrgs :many
SELECT DISTINCT node FROM sandboxes WHERE org_id = ANY (@org_ids::text[]) AND ended_at IS NULL AND state <> 'paused';

-- The digest changes with a node's list, and with the version that it has to be told.
-- name: DigestSuspensions :many
SELECT v.node, bit_xor(hashtextextended(v.id, (SELECT version FROM suspension_version)))::bigint AS digest
FROM (SELECT DISTINCT node, id FROM suspended_sandboxes WHERE state <> 'paused') v GROUP BY v.node;

-- Those with a sandbox that has been between two states for this long, or is ending, and those that have the only copy of a snapshot.
-- name: ListUnsettledNodes :many
SELECT s.node FROM sandboxes s WHERE s.state IN ('starting', 'pausing', 'resuming', 'terminating')
  AND (s.state = 'terminating' OR coalesce(s.attended_at, s.created_at) < now() - make_interval(secs => @seconds::float8))
UNION
SELECT n.node FROM snapshots n WHERE n.scope IS NULL
  AND (n.kind = 'pause' OR n.kind IN ('fork', 'named') AND n.created_at < now() - make_interval(secs => @seconds::float8));
