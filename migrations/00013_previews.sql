-- +goose Up

ALTER TABLE sandboxes ADD stays_paused boolean NOT NULL DEFAULT false, ADD UNIQUE (org_id, id);

ALTER TABLE tickets DROP CONSTRAINT tickets_purpose_check,
    ADD CHECK (purpose IN ('sign_up', 'verify', 'reset', 'second_step', 'provider', 'preview'));

-- A label that an org has chosen is never another's: browsers keep an origin's service workers and storage.
CREATE TABLE preview_labels (
    label  text PRIMARY KEY,
    org_id text REFERENCES orgs ON DELETE SET NULL
);
CREATE INDEX ON preview_labels (org_id);

CREATE TABLE previews (
    org_id     text NOT NULL,
    sandbox_id text NOT NULL,
    port       integer NOT NULL CHECK (port BETWEEN 1 AND 65535),
    label      text NOT NULL UNIQUE,
    -- Unchecked, so that a later Hutch can add to them. One that a replica doesn't know lets nobody in.
    share      text NOT NULL,
    networks   cidr[] NOT NULL,
    audience   text[] NOT NULL,
    keep_host  boolean NOT NULL,
    http2      boolean NOT NULL,
    service_workers boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, port),
    FOREIGN KEY (org_id, sandbox_id) REFERENCES sandboxes (org_id, id) ON DELETE CASCADE
);

-- A link is deleted when it is revoked.
CREATE TABLE preview_links (
    id             text PRIMARY KEY,
    org_id         text NOT NULL,
    sandbox_id     text NOT NULL,
    ports          integer[] NOT NULL,
    key_generation integer NOT NULL,
    created_by     text NOT NULL,
    created_at     timestamptz NOT NULL DEFAULT now(),
    expires_at     timestamptz NOT NULL,
    FOREIGN KEY (org_id, sandbox_id) REFERENCES sandboxes (org_id, id) ON DELETE CASCADE,
    FOREIGN KEY (org_id, created_by) REFERENCES credentials (org_id, id) ON DELETE CASCADE
);
CREATE INDEX ON preview_links (sandbox_id);
CREATE INDEX ON preview_links (expires_at);

-- An org without a row has the defaults.
CREATE TABLE preview_settings (
    org_id             text PRIMARY KEY REFERENCES orgs ON DELETE CASCADE,
    forbidden_shares   text[] NOT NULL DEFAULT '{}',
    frame_origins      text[] NOT NULL DEFAULT '{}',
    auth_url           text NOT NULL DEFAULT '',
    auth_email_header  text NOT NULL DEFAULT '',
    auth_headers       text[] NOT NULL DEFAULT '{}',
    auth_cookies       text[] NOT NULL DEFAULT '{}',
    -- A signing key is derived from the installation's keys, the org and a salt.
    key_generation     integer NOT NULL DEFAULT 1,
    key_salt           text NOT NULL DEFAULT '',
    old_key_salt       text NOT NULL DEFAULT '',
    old_key_expires_at timestamptz
);
