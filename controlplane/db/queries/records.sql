-- name: InsertRecord :exec
INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details,
    delegation, tier, rule, policies, approval_id)
VALUES (@org_id, @project, @request_id, @at, @actor_kind, @actor_id, @account_id, @action, @sandbox_id, @outcome, @details,
    coalesce(sqlc.narg(delegation)::text[], '{}'), @tier, @rule, coalesce(sqlc.narg(policies)::text[], '{}'), @approval_id);
