-- +goose Up

-- A bundle's version is its sandbox's network_version plus its org's policy_epoch. Both only grow.
ALTER TABLE orgs ADD policy_epoch bigint NOT NULL DEFAULT 0;

ALTER TABLE sandboxes
    ADD network jsonb NOT NULL DEFAULT '{"mode": "allowlist"}',
    -- The secrets that it was lent. An inline one's value is here, sealed, until the sandbox ends.
    ADD loans jsonb NOT NULL DEFAULT '[]',
    ADD network_version bigint NOT NULL DEFAULT 1,
    -- Shows the replica that created it whether its copy of the org's policy was current.
    ADD created_epoch bigint NOT NULL DEFAULT 0;

-- Here and below, an empty project means the whole org.
CREATE TABLE network_policies (
    org_id   text NOT NULL REFERENCES orgs,
    project  text NOT NULL,
    kind     text NOT NULL CHECK (kind IN ('org_ceiling', 'project_ceiling', 'default')),
    template text NOT NULL CHECK (template = '' OR kind = 'default'),
    rules    jsonb NOT NULL,
    CHECK ((project = '') = (kind = 'org_ceiling')),
    PRIMARY KEY (org_id, project, kind, template)
);

CREATE TABLE private_grants (
    org_id  text NOT NULL REFERENCES orgs,
    project text NOT NULL,
    prefix  cidr NOT NULL,
    PRIMARY KEY (org_id, project, prefix)
);

-- Every sealed value starts with a version byte. controlplane/vault has the formats.
CREATE TABLE org_keys (
    org_id         text PRIMARY KEY REFERENCES orgs,
    -- Which of the installation's wrapping keys has wrapped the org's own.
    wrapper        text NOT NULL,
    wrapped        bytea NOT NULL,
    -- These two are sealed under the org's key.
    vault_key      bytea NOT NULL,
    ca_key         bytea NOT NULL,
    ca_certificate bytea NOT NULL
);

CREATE TABLE secrets (
    id              text PRIMARY KEY,
    org_id          text NOT NULL REFERENCES org_keys,
    project         text NOT NULL,
    name            text NOT NULL,
    version         integer NOT NULL,
    -- The one value that is kept. Null while an OAuth secret is not connected.
    sealed          bytea,
    policy          jsonb NOT NULL,
    -- Of an OAuth secret: its client's settings, and sealed, the client's secret and the tokens.
    oauth           jsonb,
    oauth_sealed    bytea,
    problem         text NOT NULL DEFAULT '',
    -- Grows with each write of oauth_sealed, so that the answer to an outdated request is not stored.
    generation      bigint NOT NULL DEFAULT 0,
    refresh_at      timestamptz,
    -- An HMAC of the state parameter of the connection that is under way.
    connect_digest  bytea UNIQUE,
    connect_expires timestamptz,
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    CHECK (oauth IS NOT NULL OR sealed IS NOT NULL),
    UNIQUE (org_id, project, name)
);
CREATE INDEX ON secrets (refresh_at) WHERE refresh_at IS NOT NULL;

-- +goose StatementBegin
CREATE FUNCTION advance_policy_epoch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE orgs SET policy_epoch = policy_epoch + 1 WHERE id = coalesce(NEW.org_id, OLD.org_id);
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER epoch AFTER INSERT OR UPDATE OR DELETE ON network_policies FOR EACH ROW EXECUTE FUNCTION advance_policy_epoch();
CREATE TRIGGER epoch AFTER INSERT OR UPDATE OR DELETE ON private_grants FOR EACH ROW EXECUTE FUNCTION advance_policy_epoch();
CREATE TRIGGER epoch AFTER UPDATE OF sealed, policy OR DELETE ON secrets FOR EACH ROW EXECUTE FUNCTION advance_policy_epoch();

-- What nodes have spooled. As with records, no foreign keys.
CREATE TABLE connections (
    org_id         text NOT NULL,
    sandbox_id     text NOT NULL,
    id             text NOT NULL,
    revision       integer NOT NULL,
    started_at     timestamptz NOT NULL,
    ended_at       timestamptz,
    protocol       text NOT NULL,
    host           text NOT NULL,
    port           integer NOT NULL,
    request        text NOT NULL,
    secrets        text[] NOT NULL,
    verdict        text NOT NULL,
    rule           text NOT NULL,
    bytes_sent     bigint NOT NULL,
    bytes_received bigint NOT NULL,
    PRIMARY KEY (sandbox_id, started_at, id)
);

-- A sandbox's totals, which outlast its oldest connections.
CREATE TABLE traffic (
    sandbox_id     text PRIMARY KEY,
    org_id         text NOT NULL,
    bytes_sent     bigint NOT NULL,
    bytes_received bigint NOT NULL,
    -- Its rows in connections.
    kept           bigint NOT NULL
);
