-- +goose Up

CREATE TABLE accounts (
    id            text PRIMARY KEY,
    email         text NOT NULL UNIQUE CHECK (email = lower(email)),
    -- PHC format. Null only for the operator of an installation that nobody has claimed yet.
    password_hash text,
    operator      boolean NOT NULL DEFAULT false,
    created_at    timestamptz NOT NULL DEFAULT now(),
    CHECK (operator OR password_hash IS NOT NULL)
);

CREATE TABLE orgs (
    id         text PRIMARY KEY,
    name       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE projects (
    org_id     text NOT NULL REFERENCES orgs,
    name       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, name)
);

CREATE TABLE memberships (
    org_id     text NOT NULL REFERENCES orgs,
    account_id text NOT NULL REFERENCES accounts,
    role       text NOT NULL CHECK (role IN ('owner', 'admin', 'member', 'viewer', 'billing')),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, account_id)
);
CREATE INDEX ON memberships (account_id);

-- The one row that says who runs this installation.
CREATE TABLE installation (
    singleton    boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    org_id       text NOT NULL REFERENCES orgs,
    operator_id  text NOT NULL REFERENCES accounts,
    -- Shows whether a replica holds the pepper that the digests here were made with.
    pepper_check bytea NOT NULL
);

-- API keys, personal tokens, browser sessions and the operator's one-time set-up token.
CREATE TABLE credentials (
    id         text PRIMARY KEY,
    org_id     text NOT NULL,
    project    text NOT NULL,
    kind       text NOT NULL CHECK (kind IN ('key', 'token', 'session', 'setup')),
    -- Whose it is; for a key, who made it.
    account_id text NOT NULL REFERENCES accounts,
    name       text NOT NULL,
    prefix     text NOT NULL,
    -- A version byte, then an HMAC of the secret under the pepper.
    digest     bytea NOT NULL UNIQUE,
    -- Null is everything that the person's role allows.
    scopes     text[],
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz,
    CHECK (kind <> 'key' OR scopes IS NOT NULL),
    UNIQUE (org_id, id),
    FOREIGN KEY (org_id, project) REFERENCES projects
);
CREATE INDEX ON credentials (org_id, kind, created_at, id);

CREATE TABLE nodes (
    name       text PRIMARY KEY,
    address    text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE sandboxes (
    id              text PRIMARY KEY,
    org_id          text NOT NULL,
    project         text NOT NULL,
    created_by      text NOT NULL,
    node            text NOT NULL REFERENCES nodes,
    state           text NOT NULL CHECK (state IN ('starting', 'running', 'terminating', 'terminated')),
    end_reason      text NOT NULL DEFAULT '' CHECK (end_reason IN ('', 'requested', 'timeout', 'start_failed', 'lost')),
    template        text NOT NULL,
    template_digest text NOT NULL,
    runtime         text NOT NULL,
    tier            text NOT NULL,
    vcpu            integer NOT NULL,
    memory_mib      integer NOT NULL,
    disk_mib        integer NOT NULL,
    metadata        jsonb NOT NULL,
    idempotency_key text,
    -- Tells a repeated request from another with the same key. The request's env is stored nowhere here.
    request_digest  bytea NOT NULL,
    restarts        integer NOT NULL DEFAULT 0,
    created_at      timestamptz NOT NULL DEFAULT now(),
    expires_at      timestamptz NOT NULL,
    ended_at        timestamptz,
    CHECK ((state IN ('starting', 'running')) = (end_reason = '')),
    CHECK ((state = 'terminated') = (ended_at IS NOT NULL)),
    FOREIGN KEY (org_id, project) REFERENCES projects,
    FOREIGN KEY (org_id, created_by) REFERENCES credentials (org_id, id)
);
CREATE INDEX ON sandboxes (org_id, project, created_at, id);
CREATE UNIQUE INDEX ON sandboxes (org_id, project, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX ON sandboxes (node, expires_at) WHERE ended_at IS NULL;

-- Each action leaves two: its intent, committed before anything happens, and its outcome.
-- No foreign keys: a record outlives what it names, and one org's writers must not queue on its row.
CREATE TABLE records (
    seq         bigint GENERATED ALWAYS AS IDENTITY,
    version     smallint NOT NULL DEFAULT 1,
    org_id      text NOT NULL,
    project     text NOT NULL,
    request_id  text NOT NULL,
    at          timestamptz NOT NULL,
    -- A credential's kind, or 'system'.
    actor_kind  text NOT NULL,
    actor_id    text NOT NULL,
    account_id  text NOT NULL,
    action      text NOT NULL,
    sandbox_id  text NOT NULL,
    -- 'intent', 'ok' or an error's code.
    outcome     text NOT NULL,
    -- json, as jsonb can't hold every string that a caller may send.
    details     json NOT NULL,
    PRIMARY KEY (org_id, seq)
);
