-- +goose Up

-- Names a marker in the store, so that a replica with another directory or bucket finds out.
ALTER TABLE installation ADD store_id text;

-- A scope is the id of an org's store key. Deleting the key ends the scope, and the org's next write begins another.
CREATE TABLE store_keys (
    org_id text PRIMARY KEY REFERENCES org_keys,
    scope  text NOT NULL UNIQUE,
    -- Under the org's key.
    sealed bytea NOT NULL,
    UNIQUE (org_id, scope)
);

-- What the store holds. Names are HMACs under the scope's key, and controlplane/store has the formats.
CREATE TABLE store_objects (
    scope    text NOT NULL REFERENCES store_keys (scope),
    name     text NOT NULL,
    -- Each write has a new one, so that nothing is ever overwritten, and a late delete hits nothing that is wanted.
    location text NOT NULL,
    size     bigint NOT NULL,
    -- It, or another part of something that it is part of, has failed a read. The next writer replaces it.
    damaged  boolean NOT NULL DEFAULT false,
    used_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (scope, name)
);

-- These foreign keys, and those of the tables below, are what makes collecting garbage safe beside writers.
CREATE TABLE store_links (
    scope  text NOT NULL,
    parent text NOT NULL,
    child  text NOT NULL,
    PRIMARY KEY (scope, parent, child),
    FOREIGN KEY (scope, parent) REFERENCES store_objects ON DELETE CASCADE,
    FOREIGN KEY (scope, child) REFERENCES store_objects
);
CREATE INDEX ON store_links (scope, child);

-- Locations to delete: those of objects that are gone, and those that are being written, in case that never ends.
CREATE TABLE store_trash (
    location text PRIMARY KEY,
    due      timestamptz NOT NULL,
    claimed  boolean NOT NULL DEFAULT false
);
CREATE INDEX ON store_trash (due);

-- +goose StatementBegin
CREATE FUNCTION trash_location() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO store_trash (location, due) VALUES (OLD.location, now());
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER trash AFTER DELETE OR UPDATE OF location ON store_objects FOR EACH ROW EXECUTE FUNCTION trash_location();

-- Work that needn't be done again: a pulled image, or a step of a build.
CREATE TABLE store_memos (
    scope   text NOT NULL,
    key     text NOT NULL,
    object  text NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (scope, key),
    FOREIGN KEY (scope, object) REFERENCES store_objects
);
CREATE INDEX ON store_memos (scope, object);

-- Which replica is fetching an object.
CREATE TABLE store_leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- One for each digest that a name has had.
CREATE TABLE templates (
    id         text PRIMARY KEY,
    org_id     text NOT NULL,
    name       text NOT NULL,
    digest     text NOT NULL,
    scope      text NOT NULL,
    object     text NOT NULL,
    size       bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (org_id, name, digest),
    FOREIGN KEY (org_id, scope) REFERENCES store_keys (org_id, scope),
    FOREIGN KEY (scope, object) REFERENCES store_objects
);
CREATE INDEX ON templates (scope, object);
CREATE INDEX ON templates (org_id, created_at, id);

CREATE TABLE template_tags (
    org_id text NOT NULL,
    name   text NOT NULL,
    tag    text NOT NULL,
    digest text NOT NULL,
    PRIMARY KEY (org_id, name, tag),
    FOREIGN KEY (org_id, name, digest) REFERENCES templates (org_id, name, digest) ON DELETE CASCADE
);
CREATE INDEX ON template_tags (org_id, name, digest);

ALTER TABLE sandboxes
    -- What it was created from, if not a template.
    ADD image text NOT NULL DEFAULT '',
    -- Its template in the store, which it keeps there while it lives. Empty for a built-in one.
    ADD template_object text NOT NULL DEFAULT '',
    -- It is a build's, and no other credential may act in it.
    ADD build boolean NOT NULL DEFAULT false,
    -- Counted from when it is ready.
    ADD timeout_seconds integer,
    -- When a replica last said that it is still sending the node the template.
    ADD attended_at timestamptz;
CREATE INDEX ON sandboxes (template_object) WHERE ended_at IS NULL AND template_object <> '';
