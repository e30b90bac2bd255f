-- +goose Up

CREATE TABLE template_builds (
    id           text PRIMARY KEY,
    org_id       text NOT NULL REFERENCES orgs ON DELETE CASCADE,
    project      text NOT NULL,
    name         text NOT NULL,
    tags         text[] NOT NULL,
    source       text NOT NULL,
    actor_kind   text NOT NULL,
    actor_id     text NOT NULL,
    state        text NOT NULL DEFAULT 'building' CHECK (state IN ('building', 'canceling', 'succeeded', 'failed', 'canceled', 'interrupted')),
    -- Set in the transaction that publishes the template.
    digest       text NOT NULL DEFAULT '',
    -- Of the error's JSON and of the log, which is masked text.
    format       smallint NOT NULL DEFAULT 1,
    error        jsonb,
    log_bytes    bigint NOT NULL DEFAULT 0,
    created_at   timestamptz NOT NULL DEFAULT now(),
    -- When its replica last said that it is at work on it.
    attended_at  timestamptz NOT NULL DEFAULT now(),
    ended_at     timestamptz,
    CHECK ((ended_at IS NULL) = (state IN ('building', 'canceling'))),
    FOREIGN KEY (org_id, project) REFERENCES projects ON DELETE CASCADE
);
CREATE INDEX ON template_builds (org_id, project, created_at, id);
CREATE INDEX ON template_builds (org_id) WHERE ended_at IS NULL;
CREATE INDEX ON template_builds (ended_at);

CREATE TABLE template_build_logs (
    build_id text NOT NULL REFERENCES template_builds ON DELETE CASCADE,
    -- The offset of its first byte.
    start    bigint NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (build_id, start)
);
