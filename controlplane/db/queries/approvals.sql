-- Those who ask for one sandbox, or with one credential on none, take turns.
-- name: LockApprovals :exec
SELECT pg_advisory_xact_lock(hashtextextended('approvals ' || @org_id::text || @asker::text, 0));

-- An approval for a time.
-- name: UseCover :one
UPDATE approvals SET used_at = coalesce(used_at, now()) WHERE id = (
    SELECT c.id FROM approvals c WHERE c.org_id = @org_id AND c.sandbox_id = @sandbox_id AND c.covers = @covers AND c.covers_until > now()
        AND c.decided_by <> ALL (@not_by::text[]) ORDER BY c.used_at NULLS FIRST, c.created_at LIMIT 1)
RETURNING id;

-- The request that an action finds: pending, or with an answer that no other has taken.
-- name: FindApproval :one
SELECT * FROM approvals WHERE org_id = @org_id AND digest = @digest AND covers_until IS NULL AND (used_by = @used_by OR used_by = '' AND CASE state
    WHEN 'pending' THEN expires_at > now()
    WHEN 'timed_out' THEN decided_at > now() - interval '1 minute'
    ELSE greatest(expires_at, decided_at + interval '10 minutes') > now() END)
ORDER BY used_by = @used_by DESC, created_at DESC LIMIT 1;

-- Finds no row if another has taken the answer.
-- name: UseApproval :one
UPDATE approvals SET used_by = @used_by, used_at = coalesce(used_at, now())
WHERE org_id = @org_id AND id = @id AND state <> 'pending' AND used_by IN ('', @used_by::text) RETURNING id;

-- name: CountPendingApprovals :one
SELECT count(*) FROM approvals WHERE org_id = @org_id AND sandbox_id = @sandbox_id AND (sandbox_id <> '' OR actor_id = @actor_id)
    AND state = 'pending' AND expires_at > now();

-- name: InsertApproval :one
INSERT INTO approvals (id, org_id, project, sandbox_id, actor_kind, actor_id, owners, action, digest, covers, summary, shown, rule, reason, not_owner, expires_at)
VALUES (@id, @org_id, @project, @sandbox_id, @actor_kind, @actor_id, @owners, @action, @digest, @covers, @summary, @shown, @rule, @reason, @not_owner,
    now() + make_interval(secs => sqlc.arg(seconds)::float8))
RETURNING *;

-- name: GetApproval :one
SELECT sqlc.embed(p), coalesce(a.email, '')::text AS email FROM approvals p LEFT JOIN accounts a ON a.id = p.decided_by
WHERE p.org_id = $1 AND p.project = $2 AND p.id = $3;

-- name: GetApprovalState :one
SELECT state FROM approvals WHERE org_id = $1 AND id = $2;

-- name: ListApprovals :many
SELECT p.id, p.state, p.action, p.sandbox_id, p.actor_kind, p.actor_id, p.summary, p.digest, p.rule, p.reason, p.covers, p.not_owner,
    p.created_at, p.expires_at, p.decided_at, p.note, p.covers_until, p.used_at, coalesce(a.email, '')::text AS email
FROM approvals p LEFT JOIN accounts a ON a.id = p.decided_by
WHERE p.org_id = @org_id AND p.project = @project AND p.state = ANY (@states::text[]) AND @sandbox_id::text IN ('', p.sandbox_id)
  AND (p.created_at, p.id) < (@before_time::timestamptz, @before_id::text)
ORDER BY p.created_at DESC, p.id DESC LIMIT @page_size;

-- name: DecideApproval :one
UPDATE approvals SET state = @state, decided_at = now(), decided_by = @decided_by, note = @note,
    covers_until = CASE WHEN sqlc.arg(seconds)::integer > 0 THEN now() + make_interval(secs => sqlc.arg(seconds)::integer) END
WHERE org_id = @org_id AND id = @id AND state = 'pending' AND expires_at > now()
RETURNING *;

-- name: ApproveCovered :many
UPDATE approvals SET state = 'approved', decided_at = now(), decided_by = @decided_by, note = @note, covers_until = @covers_until
WHERE org_id = @org_id AND sandbox_id = @sandbox_id AND covers = @covers AND state = 'pending' AND expires_at > now()
    AND NOT (not_owner AND @decided_by::text = ANY (owners))
RETURNING *;

-- name: ExpireApprovals :many
UPDATE approvals SET state = 'timed_out', decided_at = now(), note = CASE WHEN expires_at > now() THEN 'Its sandbox has ended.' ELSE '' END
WHERE id IN (SELECT p.id FROM approvals p WHERE p.state = 'pending'
    AND (p.expires_at <= now() OR EXISTS (SELECT FROM sandboxes s WHERE s.id = p.sandbox_id AND s.ended_at > p.created_at))
    LIMIT 100 FOR UPDATE SKIP LOCKED)
RETURNING *;

-- name: EraseShown :exec
UPDATE approvals SET shown = NULL WHERE shown IS NOT NULL AND decided_at < now() - interval '1 day';

-- The audit trail keeps what became of them.
-- name: DropOldApprovals :exec
DELETE FROM approvals WHERE decided_at < now() - interval '90 days';

-- A node is believed only about its own sandboxes.
-- name: ListAnsweredApprovals :many
SELECT p.id, p.org_id, p.state, p.rule, p.note, p.covers, p.sandbox_id FROM approvals p JOIN sandboxes s ON s.id = p.sandbox_id
WHERE p.id = ANY (@ids::text[]) AND s.node = @node AND p.state <> 'pending';
