-- +goose Up
-- What only another protocol's clients ask of a sandbox: controlplane.Extras, which has its version.
ALTER TABLE sandboxes ADD extras jsonb;
CREATE INDEX sandboxes_with_extras ON sandboxes (created_at) WHERE ended_at IS NULL AND extras IS NOT NULL;
