-- name: LockPolicies :exec
SELECT pg_advisory_xact_lock(hashtextextended('policies ' || @org_id::text, 0));

-- The latest, for version 0.
-- name: GetPolicy :one
SELECT sqlc.embed(p), coalesce(a.email, '')::text AS email FROM policies p LEFT JOIN accounts a ON a.id = p.applied_by
WHERE p.org_id = @org_id AND p.level = @level AND p.subject = @subject AND @version::bigint IN (0, p.version)
ORDER BY p.version DESC LIMIT 1;

-- name: InsertPolicy :exec
INSERT INTO policies (org_id, level, subject, version, source, applied_by) VALUES ($1, $2, $3, $4, $5, $6);

-- name: ListPolicyVersions :many
SELECT p.version, p.applied_at, coalesce(a.email, '')::text AS email FROM policies p LEFT JOIN accounts a ON a.id = p.applied_by
WHERE p.org_id = @org_id AND p.level = @level AND p.subject = @subject AND p.version < @before
ORDER BY p.version DESC LIMIT @page_size;

-- name: ListPolicies :many
SELECT p.level, p.subject, p.version, p.applied_at, coalesce(a.email, '')::text AS email
FROM policies_in_force p LEFT JOIN accounts a ON a.id = p.applied_by
WHERE p.org_id IN ('', @org_id::text) AND (p.level IN ('system', 'org') OR p.level = 'project' AND p.subject = @project
    OR p.level = 'key' AND EXISTS (SELECT FROM credentials c WHERE c.org_id = @org_id AND c.project = @project AND c.id = p.subject))
ORDER BY array_position(ARRAY['system', 'org', 'project', 'key'], p.level), p.subject;

-- name: CountKeyPolicies :one
SELECT count(*) FROM policies_in_force WHERE org_id = $1 AND level = 'key' AND subject <> @but;

-- name: FindKey :one
SELECT id FROM credentials WHERE org_id = $1 AND project = $2 AND id = $3 AND kind = 'key';

-- name: LockCounter :exec
SELECT pg_advisory_xact_lock(hashtextextended('counter ' || @org_id::text || @counter::text, 0));

-- Whether the hit that is that far back from the latest is still in the window. One that has been counted is never over.
-- name: IsOverRate :one
SELECT (EXISTS (
    SELECT FROM rate_hits h WHERE h.org_id = @org_id AND h.counter = @counter AND h.at > clock_timestamp() - make_interval(secs => sqlc.arg(seconds)::float8)
        AND h.number = (SELECT max(l.number) FROM rate_hits l WHERE l.org_id = @org_id AND l.counter = @counter) - sqlc.arg(most)::bigint + 1
) AND NOT EXISTS (SELECT FROM rate_hits o WHERE o.org_id = @org_id AND o.counter = @counter AND o.id = @id))::boolean;

-- name: InsertHit :exec
INSERT INTO rate_hits (org_id, counter, number, id, at, expires_at)
SELECT @org_id, @counter, coalesce(max(l.number), 0) + 1, @id, clock_timestamp(), clock_timestamp() + make_interval(secs => sqlc.arg(seconds)::float8)
FROM rate_hits l WHERE l.org_id = @org_id AND l.counter = @counter
ON CONFLICT (org_id, id, counter) DO NOTHING;

-- name: DropOldHits :exec
DELETE FROM rate_hits WHERE expires_at < now();
