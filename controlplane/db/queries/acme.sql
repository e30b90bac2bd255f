-- name: PutACMEFile :exec
INSERT INTO acme_files (path, sealed) VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET sealed = excluded.sealed, updated_at = now();

-- name: GetACMEFile :one
SELECT * FROM acme_files WHERE path = $1;

-- name: ListACMEFiles :many
SELECT path FROM acme_files WHERE starts_with(path, @prefix::text) ORDER BY path;

-- name: DeleteACMEFiles :exec
DELETE FROM acme_files WHERE path = @path OR starts_with(path, @path || '/');

-- name: TakeACMELock :execrows
INSERT INTO acme_locks (name, holder, expires_at) VALUES (@name, @holder, now() + make_interval(secs => @seconds))
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at WHERE acme_locks.expires_at < now();

-- name: RenewACMELocks :exec
UPDATE acme_locks SET expires_at = now() + make_interval(secs => @seconds) WHERE holder = @holder AND name = ANY (@names::text[]);

-- name: ReleaseACMELocks :exec
DELETE FROM acme_locks WHERE holder = @holder AND name = ANY (@names::text[]) OR expires_at < now();
