-- +goose Up

ALTER TABLE accounts
    -- Someone who came through a provider has no password.
    DROP CONSTRAINT accounts_check,
    ADD CHECK (operator OR password_hash IS NOT NULL OR email_verified_at IS NOT NULL),
    -- Sealed. It is only being set up until two_step_since is set.
    ADD two_step_key bytea,
    ADD two_step_since timestamptz,
    -- The period of the last code that was taken.
    ADD two_step_last bigint NOT NULL DEFAULT 0,
    ADD recovery_digests bytea[] NOT NULL DEFAULT '{}',
    ADD CHECK (two_step_since IS NULL OR two_step_key IS NOT NULL AND email_verified_at IS NOT NULL);

-- A mailed link, or a sign-in that is half done. It is deleted when it is used.
CREATE TABLE tickets (
    digest     bytea PRIMARY KEY,
    purpose    text NOT NULL CHECK (purpose IN ('sign_up', 'verify', 'reset', 'second_step', 'provider')),
    email      text NOT NULL,
    -- Has a version.
    data       jsonb NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON tickets (email);
CREATE INDEX ON tickets (expires_at);

-- Those who wait for an account, or have been allowed one.
CREATE TABLE admissions (
    email       text PRIMARY KEY CHECK (email = lower(email)),
    created_at  timestamptz NOT NULL DEFAULT now(),
    admitted_at timestamptz
);

-- An org's OpenID provider.
CREATE TABLE providers (
    org_id       text PRIMARY KEY REFERENCES orgs ON DELETE CASCADE,
    issuer       text NOT NULL,
    client_id    text NOT NULL,
    -- The client's secret.
    sealed       bytea NOT NULL,
    groups_claim text NOT NULL,
    required     boolean NOT NULL DEFAULT false
);

-- The first that matches gives the role. The empty name comes last, and matches everyone.
CREATE TABLE group_roles (
    org_id      text NOT NULL REFERENCES providers ON DELETE CASCADE,
    position    integer NOT NULL,
    name        text NOT NULL,
    role        text NOT NULL,
    custom_role text GENERATED ALWAYS AS (custom_role(role)) STORED,
    PRIMARY KEY (org_id, position),
    -- Directly too, so that when an org is deleted these go before its roles are missed.
    FOREIGN KEY (org_id) REFERENCES orgs ON DELETE CASCADE,
    FOREIGN KEY (org_id, custom_role) REFERENCES roles
);

-- Any org may claim a domain, so that a claim keeps nobody out. One at most has proved it.
CREATE TABLE domains (
    org_id      text NOT NULL REFERENCES orgs ON DELETE CASCADE,
    name        text NOT NULL CHECK (name = lower(name)),
    proof       text NOT NULL,
    verified_at timestamptz,
    PRIMARY KEY (org_id, name)
);
CREATE UNIQUE INDEX ON domains (name) WHERE verified_at IS NOT NULL;

-- Who an account is at a provider.
CREATE TABLE identities (
    id              text PRIMARY KEY,
    -- The org whose provider it is, or empty for the installation's.
    realm           text NOT NULL,
    org_id          text GENERATED ALWAYS AS (nullif(realm, '')) STORED REFERENCES providers ON DELETE CASCADE,
    issuer          text NOT NULL,
    subject         text NOT NULL,
    account_id      text NOT NULL REFERENCES accounts,
    -- Of the address that the provider last gave.
    domain          text NOT NULL,
    refresh_sealed  bytea,
    confirmed_until timestamptz NOT NULL,
    -- When to ask the provider again.
    confirm_at      timestamptz NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    UNIQUE (realm, issuer, subject),
    UNIQUE (account_id, realm, issuer),
    FOREIGN KEY (org_id, account_id) REFERENCES memberships ON DELETE CASCADE
);
CREATE UNIQUE INDEX ON identities (org_id, account_id);
CREATE INDEX ON identities (confirm_at) WHERE refresh_sealed IS NOT NULL;

-- The sessions whose browser has been through an org's provider.
CREATE TABLE vouched_sessions (
    session_id  text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    identity_id text NOT NULL REFERENCES identities ON DELETE CASCADE,
    PRIMARY KEY (session_id, identity_id)
);
CREATE INDEX ON vouched_sessions (identity_id);

-- Until when a person's credential works in an org, as far as its provider goes. The session is null for a token.
-- +goose StatementBegin
CREATE FUNCTION confirmed_until(org text, account text, session text) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM providers WHERE org_id = org AND required)
        AND (session IS NULL OR EXISTS (SELECT FROM sessions WHERE id = session AND org_id IS NULL)) THEN
        RETURN '9999-01-01';
    END IF;
    RETURN coalesce((
        SELECT i.confirmed_until FROM identities i WHERE i.org_id = org AND i.account_id = account
            AND (session IS NULL OR EXISTS (SELECT FROM vouched_sessions v WHERE v.session_id = session AND v.identity_id = i.id))
    ), 'epoch');
END $$;
-- +goose StatementEnd

-- A `hutch login` that waits for its person.
CREATE TABLE logins (
    digest      bytea PRIMARY KEY,
    -- Of the short code that the person compares.
    code_digest bytea NOT NULL UNIQUE,
    name        text NOT NULL,
    scopes      text[] NOT NULL,
    address     text NOT NULL,
    decided     boolean NOT NULL DEFAULT false,
    -- The token, until it is fetched. Null if the person said no.
    sealed      bytea,
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz NOT NULL
);
CREATE INDEX ON logins (expires_at);
