-- As in FindPreview, a visitor names no org.
-- name: FindAllPorts :one
SELECT sqlc.embed(s), o.name AS org_name, EXISTS (SELECT FROM suspended_sandboxes v WHERE v.id = s.id) AS suspended FROM sandboxes s
JOIN orgs o ON o.id = s.org_id AND o.deleted_at IS NULL WHERE s.id = $1 AND s.extras -> 'ports' IS NOT NULL;
