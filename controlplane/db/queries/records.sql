-- name: InsertRecord :exec
INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details,
    delegation, tier, rule, policies, approval_id)
VALUES (@org_id, @project, @request_id, @at, @actor_kind, @actor_id, @account_id, @action, @sandbox_id, @outcome, @details,
    coalesce(sqlc.narg(delegation)::text[], '{}'), @tier, @rule, coalesce(sqlc.narg(policies)::text[], '{}'), @approval_id);

-- name: LockOutcomes :exec
SELECT pg_advisory_xact_lock(hashtextextended('outcomes ' || @request_id::text, 0));

-- name: HasRecord :one
SELECT (EXISTS (SELECT FROM records r WHERE r.org_id = @org_id AND r.request_id = @request_id AND r.at = @at AND r.action = @action AND r.outcome = @outcome)
    OR EXISTS (SELECT FROM audit_chain c WHERE c.org_id = @org_id AND c.request_id = @request_id AND c.at = @at AND c.action = @action AND @outcome IN (c.kind, c.outcome)))::boolean;

-- name: SetAuditRetention :exec
SELECT audit_set_retention(@org_id::text, @days::integer);

-- By address or by id.
-- name: FindMember :one
SELECT a.id FROM accounts a JOIN memberships m ON m.account_id = a.id WHERE m.org_id = @org_id AND @who::text IN (a.email, a.id);

-- One statement sees a record exactly once, in the queue or in the chain.
-- name: ListFlowRecords :many
SELECT r.sandbox_id, r.request_id, r.action, r.outcome FROM records r
WHERE r.org_id = ANY (@orgs::text[]) AND r.actor_kind = 'sandbox' AND r.action NOT LIKE 'approval.%' AND r.request_id IN (SELECT unnest(@ids::text[]))
UNION ALL
SELECT c.sandbox_id, c.request_id, c.action, CASE c.kind WHEN 'intent' THEN c.kind ELSE c.outcome END FROM audit_chain c
WHERE c.request_id = ANY (@ids::text[]) AND c.request_id <> '' AND c.actor_id = c.sandbox_id AND c.action NOT LIKE 'approval.%';
