-- Writers of one org's secrets take turns, so that its count and a secret's policy stay as they were read.
-- name: LockSecrets :exec
SELECT pg_advisory_xact_lock(hashtextextended('secrets ' || @org_id::text, 0));

-- name: CountSecrets :one
SELECT count(*) FROM secrets WHERE org_id = $1;

-- name: GetSecret :one
SELECT * FROM secrets WHERE org_id = $1 AND project = $2 AND name = $3 FOR NO KEY UPDATE;

-- The project's come before the org's. Null names are all.
-- name: ListSecrets :many
SELECT * FROM secrets WHERE org_id = @org_id AND project IN ('', @project::text)
  AND (sqlc.narg(names)::text[] IS NULL OR name = ANY (sqlc.narg(names)::text[]))
ORDER BY name, project DESC;

-- The names are in lower case, and match in any. The project's come before the org's.
-- name: FindSecrets :many
SELECT * FROM secrets WHERE org_id = @org_id AND project IN ('', @project::text)
  AND (lower(name) = ANY (@names::text[]) OR id = ANY (@ids::text[]) OR extras->>'alias' = ANY (@aliases::text[]))
ORDER BY project DESC, name;

-- The newest first, without those of the org that the project's own hide.
-- name: PageSecrets :many
SELECT * FROM secrets s WHERE s.org_id = @org_id AND (s.created_at, s.id) < (@before_time::timestamptz, @before_id::text)
  AND (s.project = @project::text OR s.project = '' AND NOT EXISTS (
    SELECT FROM secrets own WHERE own.org_id = s.org_id AND own.project = @project::text AND lower(own.name) = lower(s.name)))
ORDER BY s.created_at DESC, s.id DESC LIMIT @most;

-- name: ListSecretsByID :many
SELECT * FROM secrets WHERE org_id = @org_id AND id = ANY (@ids::text[]);

-- name: PutSecret :one
INSERT INTO secrets (id, org_id, project, name, version, sealed, policy, oauth, oauth_sealed, problem, generation, connect_digest, extras)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
ON CONFLICT (id) DO UPDATE SET version = excluded.version, sealed = excluded.sealed, policy = excluded.policy, oauth = excluded.oauth,
    oauth_sealed = excluded.oauth_sealed, problem = excluded.problem, generation = excluded.generation, connect_digest = excluded.connect_digest,
    extras = excluded.extras, updated_at = now()
RETURNING *;

-- name: DeleteSecret :exec
DELETE FROM secrets WHERE org_id = $1 AND id = $2;

-- name: BeginConnect :one
UPDATE secrets SET connect_digest = $4, connect_expires = now() + interval '10 minutes'
WHERE org_id = $1 AND project = $2 AND name = $3 AND oauth IS NOT NULL
RETURNING *;

-- name: TakeConnect :one
UPDATE secrets SET connect_digest = NULL WHERE org_id = $1 AND connect_digest = $2 AND connect_expires > now()
RETURNING *;

-- The tokens stay until the provider has revoked them.
-- name: StopOAuth :one
UPDATE secrets SET sealed = NULL, refresh_at = NULL, connect_digest = NULL, generation = generation + 1, updated_at = now()
WHERE org_id = $1 AND id = $2
RETURNING *;

-- name: StoreTokens :one
UPDATE secrets SET sealed = @sealed, oauth_sealed = @oauth_sealed, problem = '', generation = generation + 1, updated_at = now(),
    version = version + (@sealed::bytea IS NOT NULL)::integer, refresh_at = now() + make_interval(secs => sqlc.narg(refresh_seconds)::float8)
WHERE org_id = @org_id AND id = @id AND generation = @generation
RETURNING *;

-- name: NoteOAuthProblem :exec
UPDATE secrets SET problem = @problem, refresh_at = now() + make_interval(secs => sqlc.narg(retry_seconds)::float8)
WHERE org_id = @org_id AND id = @id AND generation = @generation;

-- name: ListDueRefreshes :many
SELECT id, org_id, project FROM secrets WHERE refresh_at <= now() ORDER BY refresh_at LIMIT 100;

-- One replica gets it. If that dies, another does after longer than a refresh may take.
-- name: ClaimRefresh :one
UPDATE secrets SET refresh_at = now() + interval '2 minutes' WHERE org_id = $1 AND id = $2 AND refresh_at <= now()
RETURNING *;

-- name: ListSecretValues :many
SELECT * FROM secrets WHERE org_id = $1 AND sealed IS NOT NULL;
