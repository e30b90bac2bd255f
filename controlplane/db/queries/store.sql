-- name: GetStoreID :one
SELECT store_id FROM installation;

-- The first stands.
-- name: SetStoreID :one
UPDATE installation SET store_id = coalesce(store_id, @store_id::text) RETURNING store_id;

-- name: GetStoreKey :one
SELECT * FROM store_keys WHERE org_id = $1;

-- name: InsertStoreKey :one
INSERT INTO store_keys (org_id, scope, sealed) VALUES ($1, $2, $3)
ON CONFLICT (org_id) DO UPDATE SET sealed = store_keys.sealed
RETURNING *;

-- name: FilterScopes :many
SELECT scope FROM store_keys WHERE scope = ANY (@scopes::text[]);

-- Returns those that are there and sound. Losing this to a crash only makes them garbage sooner.
-- name: TouchObjects :many
UPDATE store_objects SET used_at = now()
WHERE (scope, name) IN (SELECT o.scope, o.name FROM store_objects o
    WHERE o.scope = @scope AND o.name = ANY (@names::text[]) AND NOT o.damaged ORDER BY o.name FOR NO KEY UPDATE)
  AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING name;

-- name: GetLocation :one
SELECT location FROM store_objects WHERE scope = $1 AND name = $2;

-- name: BeginWrite :exec
INSERT INTO store_trash (location, due) VALUES ($1, now() + interval '1 hour');

-- name: EndWrite :one
DELETE FROM store_trash WHERE location = $1 AND NOT claimed RETURNING location;

-- Finds no row if another writer was first.
-- name: InsertObject :one
INSERT INTO store_objects (scope, name, location, size) VALUES ($1, $2, $3, $4)
ON CONFLICT (scope, name) DO UPDATE SET location = excluded.location, size = excluded.size, damaged = false, used_at = now()
WHERE store_objects.damaged
RETURNING name;

-- name: InsertLinks :exec
INSERT INTO store_links (scope, parent, child) SELECT @scope, @parent, unnest(@children::text[]) ON CONFLICT DO NOTHING;

-- Also all else that its ancestors are made of: damage seldom comes alone, and one writer is then to mend it all.
-- name: MarkDamaged :exec
WITH RECURSIVE hurt (name) AS (
    SELECT o.name FROM store_objects o WHERE o.scope = @scope AND o.name = @name AND o.location = @location
    UNION SELECT l.parent FROM store_links l JOIN hurt ON l.scope = @scope AND l.child = hurt.name
), suspect (name) AS (
    SELECT hurt.name FROM hurt
    UNION SELECT l.child FROM store_links l JOIN suspect ON l.scope = @scope AND l.parent = suspect.name
)
UPDATE store_objects SET damaged = true WHERE (store_objects.scope, store_objects.name) IN (
    SELECT o.scope, o.name FROM store_objects o WHERE o.scope = @scope AND o.name IN (SELECT suspect.name FROM suspect) ORDER BY o.name FOR NO KEY UPDATE);

-- name: Remember :exec
INSERT INTO store_memos (scope, key, object) VALUES ($1, $2, $3)
ON CONFLICT (scope, key) DO UPDATE SET object = excluded.object, used_at = now();

-- name: Recall :one
UPDATE store_memos m SET used_at = now() FROM store_objects o
WHERE m.scope = $1 AND m.key = $2 AND o.scope = m.scope AND o.name = m.object AND NOT o.damaged
  AND set_config('synchronous_commit', 'off', true) IS NOT NULL
RETURNING m.object;

-- Takes a lease, or renews it. Finds no row while another has it.
-- name: TakeLease :one
INSERT INTO store_leases (name, holder, expires_at) VALUES (@name, @holder, now() + make_interval(secs => @seconds::float8))
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE store_leases.holder = excluded.holder OR store_leases.expires_at < now()
RETURNING name;

-- name: DropLeases :exec
DELETE FROM store_leases WHERE name = $1 AND holder = $2 OR expires_at < now() - interval '1 hour';

-- name: ForgetMemos :exec
DELETE FROM store_memos WHERE used_at < now() - make_interval(secs => @seconds::float8);

-- name: CollectObjects :one
WITH gone AS (
    DELETE FROM store_objects WHERE (scope, name) IN (
        SELECT o.scope, o.name FROM store_objects o
        WHERE o.used_at < now() - make_interval(secs => @seconds::float8)
          AND NOT EXISTS (SELECT FROM store_links l WHERE l.scope = o.scope AND l.child = o.name)
          AND NOT EXISTS (SELECT FROM store_memos m WHERE m.scope = o.scope AND m.object = o.name)
          AND NOT EXISTS (SELECT FROM templates t WHERE t.scope = o.scope AND t.object = o.name)
          AND NOT EXISTS (SELECT FROM sandboxes s WHERE s.template_object = o.name AND s.ended_at IS NULL AND s.template_object <> '')
          AND NOT EXISTS (SELECT FROM snapshots n WHERE n.template_object = o.name AND n.template_object <> '')
          AND NOT EXISTS (SELECT FROM snapshots n WHERE n.scope = o.scope AND n.files_object = o.name)
          AND NOT EXISTS (SELECT FROM snapshots n WHERE n.scope = o.scope AND n.memory_object = o.name)
          AND NOT EXISTS (SELECT FROM revisions r WHERE r.scope = o.scope AND r.object = o.name)
        LIMIT 10000 FOR UPDATE OF o SKIP LOCKED)
    RETURNING size
)
SELECT count(*) AS objects, coalesce(sum(size), 0)::bigint AS bytes FROM gone;

-- name: ClaimTrash :many
UPDATE store_trash SET claimed = true, due = now() + interval '10 minutes'
WHERE location IN (SELECT t.location FROM store_trash t WHERE t.due <= now() LIMIT 200 FOR UPDATE SKIP LOCKED)
RETURNING location;

-- name: DropTrash :exec
DELETE FROM store_trash WHERE location = ANY (@locations::text[]);

-- Holds off the org's writers.
-- name: LockStoreKey :one
SELECT scope FROM store_keys WHERE org_id = $1 FOR UPDATE;

-- name: CountSandboxesInStore :one
SELECT count(*) FROM sandboxes WHERE org_id = $1 AND end_reason = '' AND (template_object <> '' OR build)
   OR org_id = $1 AND ended_at IS NULL AND NOT discard AND (pause_id <> '' OR workspace_id <> '' OR volumes <> '[]');

-- name: ShredReferences :exec
WITH t AS (DELETE FROM templates WHERE templates.scope = $1), m AS (DELETE FROM store_memos WHERE store_memos.scope = $1)
DELETE FROM store_links WHERE store_links.scope = $1;

-- name: ShredWork :exec
WITH w AS (DELETE FROM workspaces WHERE workspaces.org_id = $1), v AS (DELETE FROM volumes WHERE volumes.org_id = $1)
DELETE FROM snapshots WHERE snapshots.org_id = $1;

-- name: ShredKey :exec
WITH o AS (DELETE FROM store_objects WHERE store_objects.scope = $1)
DELETE FROM store_keys WHERE store_keys.scope = $1;
