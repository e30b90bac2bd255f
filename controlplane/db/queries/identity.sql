-- With the org that the account's own actions are recorded in, if it has one.
-- name: FindAccount :one
SELECT sqlc.embed(a), coalesce((
    SELECT m.org_id FROM memberships m JOIN orgs o ON o.id = m.org_id AND o.deleted_at IS NULL WHERE m.account_id = a.id ORDER BY m.created_at LIMIT 1
), '')::text AS home
FROM accounts a WHERE a.email = $1 AND a.email <> '';

-- Whatever changes who may get into an account holds this lock, and so does whatever lets someone in.
-- name: LockAccount :one
SELECT * FROM accounts WHERE email = $1 AND email <> '' FOR UPDATE;

-- name: InsertAccount :one
WITH arrived AS (DELETE FROM admissions WHERE admissions.email = @email)
INSERT INTO accounts (id, email, password_hash, email_verified_at)
VALUES (@id, @email, sqlc.narg(password_hash), CASE WHEN @verified::boolean THEN now() END) RETURNING *;

-- name: InsertOwnOrg :exec
WITH org AS (
    INSERT INTO orgs (id, name) VALUES (@org_id, @org_name)
), project AS (
    INSERT INTO projects (org_id, name) VALUES (@org_id, @project)
)
INSERT INTO memberships (org_id, account_id, role) VALUES (@org_id, @account_id, 'owner');

-- name: MarkVerified :exec
UPDATE accounts SET email_verified_at = coalesce(email_verified_at, now()) WHERE id = $1;

-- Links and half-done sign-ins go with the old password.
-- name: SetPassword :exec
WITH spent AS (DELETE FROM tickets WHERE tickets.email = @email)
UPDATE accounts SET password_hash = sqlc.narg(password_hash) WHERE accounts.email = @email;

-- name: RevokeAccountTokens :exec
UPDATE credentials SET revoked_at = now() WHERE account_id = $1 AND kind = 'token' AND revoked_at IS NULL;

-- name: ListAccountSessions :many
SELECT s.id, s.method, s.address, s.user_agent, s.created_at, s.last_used_at, coalesce(o.name, '')::text AS org_name
FROM sessions s LEFT JOIN orgs o ON o.id = s.org_id WHERE s.account_id = $1 AND s.expires_at > now() ORDER BY s.last_used_at DESC;

-- name: GetSessionStart :one
SELECT created_at FROM sessions WHERE id = $1;

-- Ends an account's sessions, but for one and for so many of the latest. As in DeleteSession, their credentials are revoked.
-- name: EndSessions :exec
WITH ended AS (
    SELECT s.id FROM sessions s WHERE s.account_id = @account_id AND s.id <> @but::text ORDER BY s.last_used_at DESC OFFSET @spared::integer
), revoked AS (
    UPDATE credentials c SET revoked_at = now() WHERE c.session_id IN (SELECT id FROM ended)
)
DELETE FROM sessions WHERE sessions.id IN (SELECT id FROM ended);

-- name: SetTwoStep :exec
UPDATE accounts SET two_step_key = $2, two_step_since = $3, two_step_last = $4, recovery_digests = coalesce(sqlc.narg(recovery_digests)::bytea[], '{}') WHERE id = $1;

-- name: InsertTicket :exec
INSERT INTO tickets (digest, purpose, email, data, expires_at) VALUES (@digest, @purpose, @email, @data, now() + make_interval(secs => @seconds::float8));

-- name: GetTicket :one
SELECT * FROM tickets WHERE digest = @digest AND purpose = ANY (@purposes::text[]) AND expires_at > now();

-- name: SpendTicket :one
DELETE FROM tickets WHERE digest = $1 AND expires_at > now() RETURNING purpose;

-- name: DropOldTickets :exec
WITH logins AS (DELETE FROM logins WHERE logins.expires_at <= now())
DELETE FROM tickets WHERE tickets.expires_at <= now();

-- name: RefundAttempts :exec
UPDATE throttles SET attempts = greatest(attempts - 1, 0) WHERE key = $1;

-- name: GetWelcome :one
SELECT EXISTS (SELECT FROM admissions a WHERE a.email = @email AND a.admitted_at IS NOT NULL) AS admitted,
    EXISTS (SELECT FROM invitations i JOIN orgs o ON o.id = i.org_id AND o.deleted_at IS NULL WHERE i.email = @email AND i.expires_at > now()) AS invited;

-- name: JoinWaitList :exec
INSERT INTO admissions (email) SELECT @email::text WHERE (SELECT count(*) FROM admissions WHERE admitted_at IS NULL) < @most::integer ON CONFLICT DO NOTHING;

-- name: AdmitAddress :one
INSERT INTO admissions (email, admitted_at)
SELECT @email::text, now() WHERE NOT @only_waiting::boolean OR EXISTS (SELECT FROM admissions a WHERE a.email = @email::text)
ON CONFLICT (email) DO UPDATE SET admitted_at = now() RETURNING email;

-- name: ListAdmissions :many
SELECT * FROM admissions ORDER BY created_at, email;

-- name: InsertLogin :exec
INSERT INTO logins (digest, code_digest, name, scopes, address, expires_at)
VALUES (@digest, @code_digest, @name, @scopes, @address, now() + make_interval(secs => @seconds::float8));

-- name: FindLoginByCode :one
SELECT * FROM logins WHERE code_digest = $1 AND NOT decided AND expires_at > now();

-- name: DecideLogin :one
UPDATE logins SET decided = true, sealed = $2 WHERE digest = $1 AND NOT decided AND expires_at > now() RETURNING name;

-- Returns one that is decided only once.
-- name: PollLogin :one
WITH taken AS (DELETE FROM logins t WHERE t.digest = @digest AND t.decided AND t.expires_at > now() RETURNING t.decided, t.sealed)
SELECT decided, sealed FROM taken UNION ALL SELECT l.decided, l.sealed FROM logins l WHERE l.digest = @digest AND NOT l.decided AND l.expires_at > now();

-- name: ShareAccount :exec
SELECT FROM accounts WHERE id = $1 FOR KEY SHARE;
