-- name: UpsertNode :exec
INSERT INTO nodes (name, address) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET address = excluded.address;

-- name: ListNodes :many
SELECT name, address FROM nodes;
