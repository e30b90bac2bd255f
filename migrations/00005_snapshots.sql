-- +goose Up

ALTER TABLE sandboxes
    DROP CONSTRAINT sandboxes_state_check, DROP CONSTRAINT sandboxes_end_reason_check, DROP CONSTRAINT sandboxes_check,
    ADD CHECK (state IN ('starting', 'running', 'pausing', 'paused', 'resuming', 'terminating', 'terminated')),
    ADD CHECK (end_reason IN ('', 'requested', 'timeout', 'retention', 'start_failed', 'lost')),
    ADD CHECK ((state IN ('terminating', 'terminated')) = (end_reason <> '')),

    -- These defaults are what a sandbox that is older than the columns was created with.
    ADD on_timeout text NOT NULL DEFAULT 'terminate' CHECK (on_timeout IN ('pause', 'terminate')),
    ADD idle_seconds integer NOT NULL DEFAULT 0,
    ADD retention_seconds integer NOT NULL DEFAULT 2592000,
    ADD node_labels jsonb NOT NULL DEFAULT '{}',

    -- Grows whenever a pause, a resume or a rollback begins or is given up. Each step is conditional on it, here and on the node.
    ADD epoch bigint NOT NULL DEFAULT 0,
    -- What the step that is under way was asked, so that any replica can finish it.
    ADD want_memory boolean,
    ADD want_stored boolean NOT NULL DEFAULT false,
    ADD target_id text NOT NULL DEFAULT '',
    -- The snapshot of its pause, from when that begins until it runs again.
    ADD pause_id text NOT NULL DEFAULT '',
    ADD pause_reason text NOT NULL DEFAULT '',
    ADD pause_kept text NOT NULL DEFAULT '',
    ADD pause_stored boolean NOT NULL DEFAULT false,
    ADD paused_at timestamptz,
    -- What is left of its timeout, while expires_at stands at the end of time.
    ADD seconds_left float8,
    ADD delete_at timestamptz,
    ADD noticed_at timestamptz,
    ADD restored text NOT NULL DEFAULT '',
    ADD restored_note text NOT NULL DEFAULT '',

    -- The snapshot that it started from.
    ADD origin_id text NOT NULL DEFAULT '',
    ADD parent_id text NOT NULL DEFAULT '',
    -- A fork's idempotency key, and which of its children this is.
    ADD fork_key text,
    ADD fork_index integer NOT NULL DEFAULT 0,
    -- The sandbox that was given the budget. Its row has the true count, and its descendants' a copy.
    ADD fork_root text NOT NULL DEFAULT '',
    ADD fork_budget integer NOT NULL DEFAULT 0 CHECK (fork_budget >= 0),
    ADD inherit_secrets boolean NOT NULL DEFAULT false,

    ADD workspace_id text NOT NULL DEFAULT '',
    ADD workspace text NOT NULL DEFAULT '',
    ADD revision_id text NOT NULL DEFAULT '',
    ADD left_out text[] NOT NULL DEFAULT '{}',
    -- Until it is, /workspace is not to be committed.
    ADD filled boolean NOT NULL DEFAULT false,
    -- False for a copy that has never committed. Its commit at terminate is a side revision.
    ADD moves_head boolean NOT NULL DEFAULT false,
    ADD output jsonb,
    ADD push jsonb,
    ADD push_error text NOT NULL DEFAULT '',
    ADD volumes jsonb NOT NULL DEFAULT '[]',
    ADD discard boolean NOT NULL DEFAULT false,
    -- When a replica last said that it is saving the workspace and the volumes.
    ADD saving_at timestamptz,
    ADD save_error text NOT NULL DEFAULT '',
    ADD UNIQUE (org_id, project, id);

-- A replica of an earlier Hutch would end these sandboxes. It fails to, instead.
ALTER TABLE sandboxes
    ADD CHECK (NOT (end_reason = 'timeout' AND on_timeout = 'pause')),
    ADD CHECK (NOT (end_reason = 'start_failed' AND epoch > 0));

CREATE INDEX ON sandboxes (node, expires_at) WHERE ended_at IS NULL AND state <> 'paused';
CREATE INDEX ON sandboxes (delete_at) WHERE state = 'paused';
CREATE INDEX ON sandboxes (pause_id) WHERE ended_at IS NULL AND pause_id <> '';
CREATE INDEX ON sandboxes (origin_id) WHERE ended_at IS NULL AND origin_id <> '';
CREATE INDEX ON sandboxes (workspace_id) WHERE ended_at IS NULL AND workspace_id <> '';
CREATE INDEX ON sandboxes (fork_root) WHERE fork_root <> '';
CREATE INDEX ON sandboxes USING gin (volumes jsonb_path_ops) WHERE ended_at IS NULL AND volumes <> '[]';
CREATE UNIQUE INDEX fork_keys ON sandboxes (parent_id, fork_key, fork_index) WHERE fork_key IS NOT NULL;

-- Its sandbox's row, which is never deleted, has its template, size and runtime. nodefleet/saved has the formats.
CREATE TABLE snapshots (
    id              text PRIMARY KEY,
    org_id          text NOT NULL,
    project         text NOT NULL,
    sandbox_id      text NOT NULL,
    kind            text NOT NULL CHECK (kind IN ('named', 'pause', 'fork', 'volume')),
    name            text CHECK ((kind = 'named') = (name IS NOT NULL)),
    -- Where it was made.
    node            text NOT NULL,
    -- Empty without a memory image. A frozen one's memory is in its sandbox, on that node.
    memory_fit      text NOT NULL,
    frozen          boolean NOT NULL,
    has_secrets     boolean NOT NULL,
    -- These are its sandbox's, as they were.
    template_object text NOT NULL,
    network         jsonb NOT NULL,
    loans           jsonb NOT NULL,
    revision_id     text NOT NULL,
    -- Null until it is stored.
    scope           text,
    files_object    text,
    memory_object   text,
    size            bigint NOT NULL DEFAULT 0,
    -- When a replica last said that it is storing it.
    storing_at      timestamptz,
    used_at         timestamptz NOT NULL DEFAULT now(),
    created_at      timestamptz NOT NULL DEFAULT now(),
    UNIQUE (org_id, project, id),
    CONSTRAINT snapshot_names UNIQUE (org_id, project, name),
    FOREIGN KEY (org_id, project, sandbox_id) REFERENCES sandboxes (org_id, project, id),
    FOREIGN KEY (org_id, scope) REFERENCES store_keys (org_id, scope),
    FOREIGN KEY (scope, files_object) REFERENCES store_objects,
    FOREIGN KEY (scope, memory_object) REFERENCES store_objects
);
CREATE INDEX ON snapshots (org_id, project, created_at, id) WHERE kind = 'named';
CREATE INDEX ON snapshots (scope, files_object);
CREATE INDEX ON snapshots (scope, memory_object);
CREATE INDEX ON snapshots (template_object) WHERE template_object <> '';

CREATE TABLE volumes (
    id          text PRIMARY KEY,
    org_id      text NOT NULL,
    project     text NOT NULL,
    name        text NOT NULL,
    size_mib    integer NOT NULL,
    -- What its last writer left, which is in the store. Null while it is new.
    snapshot_id text,
    -- A host must never mount what a virtual machine has written.
    vm_only     boolean NOT NULL DEFAULT false,
    created_at  timestamptz NOT NULL DEFAULT now(),
    saved_at    timestamptz,
    CONSTRAINT volume_names UNIQUE (org_id, project, name),
    FOREIGN KEY (org_id, project) REFERENCES projects,
    FOREIGN KEY (org_id, project, snapshot_id) REFERENCES snapshots (org_id, project, id)
);
CREATE INDEX ON volumes (snapshot_id);

CREATE TABLE workspaces (
    id         text PRIMARY KEY,
    org_id     text NOT NULL,
    project    text NOT NULL,
    name       text NOT NULL,
    head       text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (org_id, id),
    CONSTRAINT workspace_names UNIQUE (org_id, project, name),
    FOREIGN KEY (org_id, project) REFERENCES projects
);

-- controlplane/workspace has the formats.
CREATE TABLE revisions (
    id           text PRIMARY KEY,
    org_id       text NOT NULL,
    workspace_id text NOT NULL,
    parents      text[] NOT NULL,
    message      text NOT NULL,
    sandbox_id   text NOT NULL,
    side         boolean NOT NULL,
    scope        text NOT NULL,
    object       text NOT NULL,
    -- Equal for equal files.
    digest       text NOT NULL,
    entries      bigint NOT NULL,
    size         bigint NOT NULL,
    left_out     text[] NOT NULL,
    snapshot_id  text REFERENCES snapshots ON DELETE SET NULL,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    FOREIGN KEY (org_id, workspace_id) REFERENCES workspaces (org_id, id) ON DELETE CASCADE,
    FOREIGN KEY (org_id, scope) REFERENCES store_keys (org_id, scope),
    FOREIGN KEY (scope, object) REFERENCES store_objects
);
CREATE INDEX ON revisions (workspace_id, created_at, id);
CREATE INDEX ON revisions (scope, object);
CREATE INDEX ON revisions (snapshot_id) WHERE snapshot_id IS NOT NULL;
