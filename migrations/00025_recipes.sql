-- +goose Up

-- A build that has its id and takes uploads, and has not been given its steps yet.
CREATE TABLE pending_builds (
    id         text PRIMARY KEY,
    org_id     text NOT NULL REFERENCES orgs ON DELETE CASCADE,
    project    text NOT NULL,
    name       text NOT NULL,
    tags       text[] NOT NULL,
    -- Here and below: controlplane.Shape, which has its version.
    shape      jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (org_id, project) REFERENCES projects ON DELETE CASCADE
);
CREATE INDEX ON pending_builds (org_id, project, created_at);

ALTER TABLE templates ADD shape jsonb;
ALTER TABLE template_builds
    ADD shape jsonb,
    -- Its template was deleted with its history, so it is no part of a later one of that name.
    ADD forgotten boolean NOT NULL DEFAULT false;
ALTER TABLE template_tags
    -- Several builds can give the same version. Empty stands for the first.
    ADD build_id text NOT NULL DEFAULT '',
    ADD assigned_at timestamptz NOT NULL DEFAULT now();
ALTER TABLE template_build_logs
    -- How many lines that aren't empty come before it.
    ADD line integer,
    ADD stored_at timestamptz NOT NULL DEFAULT now();

-- Names for snapshots that, unlike their own, can move to a later one.
CREATE TABLE snapshot_tags (
    org_id      text NOT NULL,
    project     text NOT NULL,
    name        text NOT NULL,
    tag         text NOT NULL,
    snapshot_id text NOT NULL UNIQUE,
    PRIMARY KEY (org_id, project, name, tag),
    FOREIGN KEY (org_id, project, snapshot_id) REFERENCES snapshots (org_id, project, id) ON DELETE CASCADE
);
