-- The first is the one that the database was set up with.
-- name: InsertFirstGeneration :exec
INSERT INTO key_generations (number, fingerprint) SELECT @number, i.pepper_check FROM installation i
WHERE i.pepper_check = @fingerprint AND NOT EXISTS (SELECT FROM key_generations) ON CONFLICT DO NOTHING;

-- name: ListGenerations :many
SELECT * FROM key_generations ORDER BY number;

-- A replica of a Hutch without generations goes by pepper_check, and so doesn't start.
-- name: ActivateGeneration :exec
WITH checked AS (UPDATE installation SET pepper_check = @fingerprint)
INSERT INTO key_generations (number, fingerprint) VALUES (@number, @fingerprint);

-- name: RetireGenerations :exec
UPDATE key_generations SET retired_at = clock_timestamp() WHERE number < $1 AND retired_at IS NULL;

-- name: ReportKeys :exec
INSERT INTO key_holders (id, name, fingerprints, active) SELECT @id, @name, @fingerprints::bytea[], @active WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL
ON CONFLICT (id) DO UPDATE SET fingerprints = excluded.fingerprints, active = excluded.active, seen_at = now();

-- name: DropKeyHolder :exec
DELETE FROM key_holders WHERE id = $1 OR seen_at < now() - interval '1 day';

-- A replica that starts meanwhile waits, and then learns of the change.
-- name: LockKeyHolders :exec
LOCK TABLE key_holders IN SHARE MODE;

-- name: ListKeyHolders :many
SELECT * FROM key_holders WHERE seen_at > now() - make_interval(secs => @seconds::float8) ORDER BY name, id;

-- A Hutch without generations reports nothing. Its connections have no name, and its statements begin as this one does.
-- name: CountOlderConnections :one
SELECT count(*) FROM pg_catalog.pg_stat_activity WHERE datname = current_database() AND application_name = '' AND starts_with(query, '-- name: ');

-- name: CountRestores :one
SELECT count(*) AS begun, count(finished_at) AS finished, coalesce(max(finished_at), 'epoch')::timestamptz AS last FROM restores;

-- name: MoveDigest :exec
INSERT INTO moved_digests (original, digest) VALUES ($1, $2) ON CONFLICT (original) DO UPDATE SET digest = excluded.digest;

-- name: MoveSession :exec
UPDATE sessions SET digest = $2 WHERE id = $1;

-- Below, a tag is the first byte of a generation's digests.

-- name: ListCredentialsUnder :many
SELECT c.id, c.org_id, c.project, c.kind, c.name, c.last_used_at, a.email FROM credentials c
JOIN accounts a ON a.id = c.account_id JOIN orgs o ON o.id = c.org_id AND o.deleted_at IS NULL LEFT JOIN moved_digests m ON m.original = c.digest
WHERE c.kind <> 'session' AND c.revoked_at IS NULL AND coalesce(c.expires_at > now(), true) AND get_byte(coalesce(m.digest, c.digest), 0) = ANY (@tags::integer[])
ORDER BY c.org_id, c.created_at, c.id;

-- name: CountUnder :one
SELECT (SELECT count(*) FROM sessions s WHERE s.expires_at > now() AND get_byte(s.digest, 0) = ANY (@tags::integer[])) AS sessions,
    (SELECT count(*) FROM tickets t WHERE t.expires_at > now() AND get_byte(t.digest, 0) = ANY (@tags::integer[])) AS tickets,
    (SELECT count(*) FROM accounts a WHERE EXISTS (SELECT FROM unnest(a.recovery_digests) d WHERE get_byte(d, 0) = ANY (@tags::integer[]))) AS recovery_codes,
    (SELECT count(*) FROM approvals p WHERE p.state = 'pending' AND get_byte(p.digest, 0) = ANY (@tags::integer[])) AS approvals,
    (SELECT count(*) FROM preview_links l WHERE l.expires_at > now() AND l.created_at < @before) AS preview_links,
    (SELECT count(*) FROM sandboxes b WHERE b.ended_at IS NULL AND b.extras IS NOT NULL
        AND EXISTS (SELECT FROM jsonb_array_elements(b.extras -> 'holders') h WHERE coalesce((h ->> 'generation')::integer, 1) < @active::integer)) AS passes,
    (SELECT count(*) FROM org_keys k WHERE k.wrapper = ANY (@wrappers::text[])) AS org_keys;

-- name: RevokeCredentials :exec
UPDATE credentials SET revoked_at = now() WHERE id = ANY (@ids::text[]) AND revoked_at IS NULL;

-- name: DropUnder :exec
WITH s AS (DELETE FROM sessions WHERE get_byte(sessions.digest, 0) = ANY (@tags::integer[])),
    t AS (DELETE FROM tickets WHERE get_byte(tickets.digest, 0) = ANY (@tags::integer[])),
    m AS (DELETE FROM moved_digests WHERE get_byte(moved_digests.digest, 0) = ANY (@tags::integer[]))
UPDATE accounts SET recovery_digests = '{}' WHERE EXISTS (SELECT FROM unnest(recovery_digests) d WHERE get_byte(d, 0) = ANY (@tags::integer[]));

-- name: ListOrgKeysUnder :many
SELECT * FROM org_keys WHERE wrapper = ANY (@wrappers::text[]) ORDER BY org_id LIMIT 100;

-- Leaves one that has been given another wrapping key meanwhile.
-- name: MoveOrgKey :exec
UPDATE org_keys SET wrapper = @wrapper, wrapped = @wrapped WHERE org_id = @org_id AND wrapper = @former;

-- name: ListTwoStepKeys :many
SELECT id, two_step_key FROM accounts WHERE two_step_since IS NOT NULL AND id > $1 ORDER BY id LIMIT 1000;

-- name: MoveTwoStepKey :exec
UPDATE accounts SET two_step_key = @sealed WHERE id = @id AND two_step_key = @former;

-- name: ListSealedACMEFiles :many
SELECT path, sealed FROM acme_files WHERE path > $1 ORDER BY path LIMIT 1000;

-- name: MoveACMEFile :exec
UPDATE acme_files SET sealed = @sealed WHERE path = @path AND sealed = @former;
