-- +goose Up

-- A filtered list reads about as many rows as it shows. Only the first two are written by every create.
CREATE INDEX sandboxes_by_state ON sandboxes (org_id, project, state, created_at, id);
CREATE INDEX sandboxes_by_template ON sandboxes (org_id, project, template, state, created_at, id);
CREATE INDEX sandboxes_by_metadata ON sandboxes USING gin (metadata jsonb_path_ops) WITH (fastupdate = off) WHERE metadata <> '{}';
CREATE INDEX sandboxes_by_parent ON sandboxes (parent_id, created_at, id) WHERE parent_id <> '';
CREATE INDEX sandboxes_noticed ON sandboxes (org_id, project, delete_at) WHERE state = 'paused' AND noticed_at IS NOT NULL;

-- A sandbox's timeline. Its commands may be few among its records.
CREATE INDEX audit_chain_commands ON audit_chain (org_id, sandbox_id, at, seq) WHERE action = 'process.exec' AND kind = 'intent';
CREATE INDEX approvals_by_sandbox ON approvals (org_id, sandbox_id, created_at, id);
