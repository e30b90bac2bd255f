-- +goose Up
-- Until then, a create or a delete waits for the volume, and no helper sandbox may take it.
ALTER TABLE volumes ADD wanted_until timestamptz;

-- The calls that are open in a helper sandbox, which is not saved under them. One whose replica has died lapses.
CREATE TABLE helper_calls (
    id         text PRIMARY KEY,
    org_id     text NOT NULL,
    sandbox_id text NOT NULL,
    lapses_at  timestamptz NOT NULL,
    FOREIGN KEY (org_id, sandbox_id) REFERENCES sandboxes (org_id, id) ON DELETE CASCADE
);
CREATE INDEX ON helper_calls (sandbox_id);
