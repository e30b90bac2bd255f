-- name: InsertRecord :exec
INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11);
