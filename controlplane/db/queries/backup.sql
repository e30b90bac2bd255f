-- name: DescribeForBackup :one
SELECT i.org_id, statement_timestamp()::timestamptz AS taken_at,
    (SELECT count(*) FROM sandboxes s WHERE s.ended_at IS NULL AND NOT (s.paused_at IS NOT NULL AND s.pause_stored)) AS sandboxes,
    (SELECT count(*) FROM sandboxes s JOIN snapshots n ON n.id = s.pause_id WHERE s.ended_at IS NULL AND s.pause_stored AND n.frozen) AS memories,
    (SELECT count(*) FROM snapshots n WHERE n.kind = 'named' AND n.scope IS NULL) AS snapshots,
    ARRAY(SELECT DISTINCT s.template || '@' || s.template_digest FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id
        WHERE n.kind <> 'volume' AND n.scope IS NOT NULL AND s.template_object = '' ORDER BY 1)::text[] AS builtins
FROM installation i;

-- What follows is for a database that has just been restored.

-- Nodes ignore what has a lower version or epoch than they have seen. The clock, in microseconds, is past any, and past an earlier restore's.
-- name: AdvanceVersions :exec
WITH clock AS (SELECT (extract(epoch FROM now()) * 1000000)::bigint AS ticks),
    rules AS (UPDATE orgs SET policy_epoch = greatest(policy_epoch + 1, clock.ticks) FROM clock),
    suspended AS (UPDATE suspension_version SET version = greatest(version + 1, clock.ticks) FROM clock)
UPDATE sandboxes SET epoch = greatest(epoch + 1, clock.ticks) FROM clock WHERE ended_at IS NULL AND state <> 'starting' AND end_reason <> 'start_failed';

-- Each may have been used, or ended, since. None is hard to get again.
-- name: EndWhatWasUnderWay :exec
WITH s AS (DELETE FROM sessions), t AS (DELETE FROM tickets), l AS (DELETE FROM logins),
    j AS (UPDATE join_tokens SET withdrawn_at = now() WHERE used_at IS NULL AND withdrawn_at IS NULL),
    a AS (UPDATE approvals SET used_by = CASE used_by WHEN '' THEN 'restore' ELSE used_by END, covers_until = CASE WHEN covers_until IS NOT NULL THEN least(covers_until, now()) END
        WHERE state = 'approved' AND (used_by = '' OR covers_until > now()))
UPDATE credentials SET revoked_at = now() WHERE kind IN ('setup', 'session') AND revoked_at IS NULL;

-- Whoever heeded a warning since the backup gets another.
-- name: ForgetNotices :exec
UPDATE sandboxes SET noticed_at = NULL WHERE state = 'paused' AND noticed_at IS NOT NULL;

-- They are revoked, and lost with their leases over, so nothing waits for them.
-- name: GiveUpNodes :execrows
UPDATE nodes SET revoked_at = coalesce(revoked_at, now()), address = '', enrolment = @enrolment, generation = 0, certificate_expires_at = NULL, renew_at = NULL,
    lost_at = coalesce(lost_at, @taken_at::timestamptz), lease_ends_at = now()
WHERE removed_at IS NULL;

-- name: GiveUpWhatNodesHad :exec
WITH thawed AS (UPDATE snapshots SET frozen = false WHERE frozen AND kind = 'pause' RETURNING id),
    kept AS (UPDATE sandboxes SET pause_kept = 'files' WHERE pause_id IN (SELECT id FROM thawed))
DELETE FROM snapshots WHERE kind = 'named' AND scope IS NULL;

-- From here on they write as a replay does, so that no object of an S3 sink is overwritten.
-- name: SetSinksAside :exec
UPDATE sinks SET replay = replay + 1, reached = 9223372036854775807, batch_end = 0, batch_sent = 0, leased_until = now(), version = version + 1;

-- name: PauseRestoredSinks :execrows
UPDATE sinks SET paused = true, problem = $1 WHERE NOT paused;

-- name: CountLiveCredentials :one
SELECT count(*) FROM credentials WHERE revoked_at IS NULL AND coalesce(expires_at > now(), true);

-- name: RevokeAllCredentials :exec
WITH links AS (DELETE FROM preview_links)
UPDATE credentials SET revoked_at = now() WHERE revoked_at IS NULL;

-- name: ListLiveOrgs :many
SELECT id FROM orgs WHERE deleted_at IS NULL ORDER BY id;

-- name: FinishRestore :exec
UPDATE restores SET finished_at = now() WHERE id = $1;

-- Nobody could extend a timeout while it was in the backup, and those who did so since have been undone.
-- name: RenewTimeouts :exec
UPDATE sandboxes SET expires_at = now() + greatest(expires_at - sqlc.arg(taken_at)::timestamptz, make_interval(secs => coalesce(timeout_seconds, 3600)))
WHERE ended_at IS NULL AND end_reason = '' AND expires_at < '9999-01-01Z';
