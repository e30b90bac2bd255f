-- name: InsertJoinToken :one
INSERT INTO join_tokens (id, digest, max_tier, name, address, replaces, labels, org_id, expires_at)
VALUES (@id, @digest, @max_tier, @name, @address, @replaces, @labels, nullif(@org_id::text, ''), now() + make_interval(secs => @seconds::float8))
RETURNING *;

-- name: ListJoinTokens :many
SELECT * FROM join_tokens WHERE (created_at, id) < (@before_time::timestamptz, @before_id::text) ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- One that has been used comes back unchanged.
-- name: WithdrawJoinToken :one
UPDATE join_tokens SET withdrawn_at = CASE WHEN used_at IS NULL THEN coalesce(withdrawn_at, now()) END WHERE id = $1 RETURNING *;

-- name: WithdrawJoinTokensFor :exec
UPDATE join_tokens SET withdrawn_at = now() WHERE name = $1 AND used_at IS NULL AND withdrawn_at IS NULL AND expires_at > now();

-- name: DropOldJoinTokens :exec
DELETE FROM join_tokens WHERE expires_at < now() - make_interval(secs => @seconds::float8);

-- name: FindJoinToken :one
SELECT * FROM join_tokens WHERE digest = ANY (@digests::bytea[]);

-- name: LockJoinToken :one
SELECT sqlc.embed(t), (t.expires_at <= now())::boolean AS expired FROM join_tokens t WHERE t.id = $1 FOR UPDATE;

-- name: UseJoinToken :exec
UPDATE join_tokens SET used_at = coalesce(used_at, now()), used_by = @used_by, used_key = @used_key WHERE id = @id;

-- name: GetEnrolment :one
SELECT address, max_tier, enrolment, generation, address_fixed, revoked_at, removed_at FROM nodes WHERE name = $1;

-- name: LockEnrolment :one
SELECT address, max_tier, enrolment, generation, address_fixed, revoked_at, removed_at FROM nodes WHERE name = $1 FOR NO KEY UPDATE;

-- Finds no row if the name is taken. The first certificate is renewed at once, which shows that the node is at its address.
-- name: EnrolNode :one
INSERT INTO nodes AS n (name, address, labels, org_id, max_tier, enrolment, generation, certificate_expires_at, renew_at, address_fixed, address_unproven)
VALUES (@name, @address, @labels, sqlc.narg(org_id), @max_tier, @enrolment, 1, @expires_at::timestamptz, now(), @address_fixed, NOT @address_fixed::boolean)
ON CONFLICT (name) DO UPDATE SET address = excluded.address, labels = n.labels || excluded.labels, org_id = coalesce(excluded.org_id, n.org_id),
    max_tier = excluded.max_tier, enrolment = excluded.enrolment, generation = 1, certificate_expires_at = excluded.certificate_expires_at,
    renew_at = now(), address_fixed = excluded.address_fixed, address_unproven = excluded.address_unproven, revoked_at = NULL, removed_at = NULL,
    created_at = CASE WHEN n.removed_at IS NULL THEN n.created_at ELSE now() END
WHERE @replaces::boolean OR n.removed_at IS NOT NULL AND NOT EXISTS (SELECT FROM sandboxes s WHERE s.node = n.name AND s.ended_at IS NULL)
RETURNING name;

-- name: MoveNode :exec
UPDATE nodes SET address = @address, address_unproven = true, renew_at = now() WHERE name = @name;

-- For add-node, before UpsertNode. Its earlier identities go on working, unless it has been revoked. Finds no row for a node that joined.
-- name: AdmitNode :one
INSERT INTO nodes AS n (name, address, enrolment) VALUES (@name, @address, @enrolment)
ON CONFLICT (name) DO UPDATE SET enrolment = CASE WHEN n.revoked_at IS NULL THEN n.enrolment ELSE excluded.enrolment END,
    address_fixed = true, address_unproven = false, revoked_at = NULL, removed_at = NULL, created_at = CASE WHEN n.removed_at IS NULL THEN n.created_at ELSE now() END
WHERE n.generation = 0
RETURNING enrolment;

-- The operator's word on a node's address and ceiling. An empty one stays as it is.
-- name: OverruleNode :one
UPDATE nodes SET max_tier = coalesce(nullif(@max_tier::text, ''), max_tier), address = coalesce(nullif(@address::text, ''), address),
    address_fixed = address_fixed OR @address::text <> '', address_unproven = address_unproven AND @address::text = '',
    renew_at = CASE WHEN generation > 0 THEN now() END
WHERE name = @name AND revoked_at IS NULL
RETURNING name;

-- name: RevokeNode :exec
UPDATE nodes SET revoked_at = coalesce(revoked_at, now()), address = '', enrolment = @enrolment, generation = 0, certificate_expires_at = NULL, renew_at = NULL
WHERE name = @name;

-- The lock conflicts with that of a create on the node, so the later sees the earlier.
-- name: LockNodeToRevoke :one
SELECT address FROM nodes WHERE name = $1 AND removed_at IS NULL FOR UPDATE;

-- A paused sandbox that is in the store needs nothing of its node.
-- name: CountHeldSandboxes :one
SELECT count(*) FROM sandboxes WHERE node = $1 AND ended_at IS NULL AND NOT (state = 'paused' AND pause_stored);

-- name: RemoveNode :exec
UPDATE nodes SET removed_at = now(), labels = '{}', org_id = NULL, max_tier = '', cap = NULL, cordoned_at = NULL, drain_started_at = NULL, drain_restarts = false
WHERE name = $1;

-- Whoever takes one has that long before another may.
-- name: TakeRenewals :many
UPDATE nodes SET renew_at = now() + make_interval(secs => @seconds::float8)
WHERE name IN (SELECT d.name FROM nodes d WHERE d.renew_at <= now() ORDER BY d.renew_at LIMIT @most FOR NO KEY UPDATE SKIP LOCKED)
RETURNING name, address, address_fixed, max_tier, enrolment, generation;

-- It stays due if the node has moved, or been given another ceiling, meanwhile.
-- name: ConfirmRenewal :exec
UPDATE nodes SET generation = @generation, certificate_expires_at = @expires_at::timestamptz, address_unproven = address_unproven AND address <> @address,
    renew_at = CASE WHEN address = @address AND max_tier = @max_tier THEN now() + make_interval(secs => @seconds::float8) ELSE now() END
WHERE name = @name AND enrolment = @enrolment AND generation < @generation;

-- name: WithdrawUnusedJoinTokens :exec
UPDATE join_tokens SET withdrawn_at = now() WHERE used_at IS NULL AND withdrawn_at IS NULL;
