-- Finds no row if the project has too many.
-- name: InsertVolume :one
INSERT INTO volumes (id, org_id, project, name, size_mib)
SELECT @id, @org_id, @project, @name, @size_mib WHERE (SELECT count(*) FROM volumes v WHERE v.org_id = @org_id AND v.project = @project) < @most::integer
RETURNING *;

-- name: LockVolumes :many
SELECT * FROM volumes WHERE org_id = @org_id AND project = @project AND name = ANY (@names::text[]) ORDER BY name FOR NO KEY UPDATE;

-- name: ListVolumes :many
SELECT * FROM volumes WHERE org_id = @org_id AND project = @project AND @name::text IN ('', name)
  AND (created_at, id) < (@before_time::timestamptz, @before_id::text)
ORDER BY created_at DESC, id DESC LIMIT @page_size;

-- A writer has it until it has been saved, or given up.
-- name: ListVolumeUsers :many
SELECT v.id::text AS volume_id, s.id AS sandbox_id, w.writes::boolean AS writes
FROM unnest(@ids::text[]) v (id)
JOIN sandboxes s ON s.volumes @> jsonb_build_array(jsonb_build_object('id', v.id)) AND s.ended_at IS NULL AND s.volumes <> '[]' AND s.org_id = @org_id,
LATERAL (SELECT s.volumes @> jsonb_build_array(jsonb_build_object('id', v.id, 'read_only', false)) AS writes) w
WHERE s.end_reason = '' OR w.writes AND NOT s.discard;

-- name: DeleteVolume :exec
DELETE FROM volumes WHERE org_id = $1 AND id = $2;

-- Only while the sandbox is still its writer.
-- name: SetVolumeSnapshot :exec
UPDATE volumes v SET snapshot_id = @snapshot_id::text, vm_only = v.vm_only OR @by_vm::boolean, saved_at = now()
WHERE v.org_id = @org_id AND v.id = @id
  AND EXISTS (SELECT FROM sandboxes s WHERE s.id = @sandbox_id AND s.ended_at IS NULL AND NOT s.discard FOR SHARE);
