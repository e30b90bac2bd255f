-- One whose pause is in the store needs its node no more.
-- name: LoseSandboxes :many
UPDATE sandboxes s SET lost_at = n.lost_at, restorable_at = n.lease_ends_at,
    (source_id, source_kind, source_at) = (SELECT r.id, r.kind, r.created_at FROM restore_sources r WHERE r.sandbox_id = s.id)
FROM nodes n WHERE n.name = s.node AND n.lost_at IS NOT NULL AND s.id = ANY (ARRAY(
    SELECT o.id FROM sandboxes o WHERE o.node = ANY (@nodes::text[]) AND o.ended_at IS NULL AND o.lost_at IS NULL AND NOT (o.state = 'paused' AND o.pause_stored)
    LIMIT @most FOR NO KEY UPDATE SKIP LOCKED))
RETURNING s.*;

-- name: AnyLoss :one
SELECT EXISTS (SELECT FROM sandboxes WHERE lost_at IS NOT NULL);

-- name: FindSandboxes :many
UPDATE sandboxes s SET lost_at = NULL, missing = false WHERE s.id = ANY (ARRAY(
    SELECT o.id FROM sandboxes o JOIN nodes n ON n.name = o.node
    WHERE o.lost_at IS NOT NULL AND (NOT o.missing AND n.lost_at IS NULL OR o.state = 'paused' AND o.pause_stored)
    LIMIT @most FOR NO KEY UPDATE OF o SKIP LOCKED))
RETURNING s.*;

-- A snapshot has been deleted, or the node was back for too short a time to be noticed.
-- name: RefreshLosses :exec
UPDATE sandboxes s SET restorable_at = CASE WHEN s.missing THEN s.restorable_at ELSE (SELECT n.lease_ends_at FROM nodes n WHERE n.name = s.node) END,
    (source_id, source_kind, source_at) = (SELECT r.id, r.kind, r.created_at FROM restore_sources r WHERE r.sandbox_id = s.id)
WHERE s.id = ANY (ARRAY(SELECT o.id FROM sandboxes o JOIN nodes n ON n.name = o.node WHERE o.lost_at IS NOT NULL
    AND (o.source_id IS NOT NULL AND NOT EXISTS (SELECT FROM snapshots m WHERE m.id = o.source_id) OR NOT o.missing AND o.restorable_at <> n.lease_ends_at)
    FOR NO KEY UPDATE OF o SKIP LOCKED));

-- Finds no row if there is nothing to restore it from. Another host may have had its node's name, and so its lease is waited for.
-- name: MissSandbox :one
UPDATE sandboxes s SET missing = true, lost_at = coalesce(s.lost_at, now()), source_id = r.id, source_kind = r.kind, source_at = r.created_at,
    restorable_at = (SELECT greatest(n.lease_ends_at, now()) FROM nodes n WHERE n.name = s.node)
FROM restore_sources r
WHERE s.org_id = @org_id AND s.id = @id AND s.epoch = @epoch AND s.state IN ('running', 'paused') AND NOT s.missing AND r.sandbox_id = s.id AND r.id IS NOT NULL
RETURNING s.*;

-- name: UnmissSandbox :one
UPDATE sandboxes SET missing = false, lost_at = NULL, network_version = network_version + 1 WHERE org_id = $1 AND id = $2 AND epoch = $3 AND missing
RETURNING *;

-- Those whose node would have had to act, and those that nobody has restored in time.
-- name: ListLossesDue :many
SELECT * FROM sandboxes WHERE lost_at IS NOT NULL AND CASE
    WHEN state = 'starting' THEN true
    WHEN state = 'terminating' THEN missing OR restorable_at <= now() OR paused_at IS NOT NULL AND pause_stored
    WHEN state = 'resuming' AND paused_at IS NOT NULL AND pause_stored THEN restorable_at <= now()
    ELSE state <> 'paused' AND suspended_at IS NULL AND restorable_at + make_interval(secs => retention_seconds) <= now() END
LIMIT 1000;

-- name: GetRestoreSource :one
SELECT n.* FROM restore_sources r JOIN snapshots n ON n.id = r.id WHERE n.org_id = $1 AND r.sandbox_id = $2;

-- A pause of its own, which nobody can delete under it.
-- name: CopyAsPause :one
INSERT INTO snapshots (id, org_id, project, sandbox_id, kind, node, memory_fit, frozen, has_secrets, template_object, network, loans, revision_id,
    scope, files_object, memory_object, size)
SELECT @id, n.org_id, n.project, @sandbox_id, 'pause', n.node, n.memory_fit, false, n.has_secrets, n.template_object, n.network, '[]', n.revision_id,
    n.scope, n.files_object, n.memory_object, n.size
FROM snapshots n WHERE n.org_id = @org_id AND n.id = @source_id
RETURNING id;

-- Gives up the copy on its node, and takes its workspace's base back as a rollback does.
-- name: PauseAtSource :one
UPDATE sandboxes s SET state = 'paused', epoch = s.epoch + 1, fenced_epoch = s.epoch + 1, lost_at = NULL, missing = false, restored_at = now(),
    pause_id = @pause_id, pause_reason = 'restored', pause_kept = @kept, pause_stored = true, target_id = '', revision_id = @revision_id,
    paused_at = now(), noticed_at = NULL, delete_at = now() + make_interval(secs => s.retention_seconds), expires_at = '9999-01-01Z',
    seconds_left = CASE WHEN coalesce(s.seconds_left, extract(epoch FROM s.expires_at - now())) < 1 THEN coalesce(s.timeout_seconds, 3600)
        ELSE coalesce(s.seconds_left, extract(epoch FROM s.expires_at - now())) END
WHERE s.org_id = @org_id AND s.id = @id AND s.epoch = @epoch AND s.end_reason = '' AND s.lost_at IS NOT NULL AND s.missing = @missing
RETURNING *;

-- They are of the copy that has been given up, and must not reach the store if its node returns.
-- name: DropUnstoredSnapshots :exec
DELETE FROM snapshots WHERE id IN (SELECT n.id FROM snapshots n WHERE n.org_id = $1 AND n.sandbox_id = $2 AND n.kind = 'named' AND n.scope IS NULL);

-- name: GiveUpLostResume :one
UPDATE sandboxes SET state = 'paused', epoch = epoch + 1, fenced_epoch = epoch + 1, target_id = '', lost_at = NULL
WHERE org_id = @org_id AND id = @id AND epoch = @epoch AND state = 'resuming' AND lost_at IS NOT NULL
RETURNING *;

-- Past the epoch at which it would have been retired.
-- name: GiveUpEnding :one
UPDATE sandboxes SET fenced_epoch = epoch + 2, save_error = CASE WHEN @unsaved::text = '' OR discard THEN save_error ELSE @unsaved END, discard = true
WHERE org_id = @org_id AND id = @id AND node = @node AND state = 'terminating'
RETURNING *;

-- Finds no row if the copy of that epoch has been given up.
-- name: LockUnfenced :one
SELECT id FROM sandboxes WHERE org_id = $1 AND id = $2 AND fenced_epoch <= $3 FOR NO KEY UPDATE;
