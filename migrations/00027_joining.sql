-- +goose Up

ALTER TABLE nodes
    -- Empty for no ceiling.
    ADD max_tier text NOT NULL DEFAULT '' CHECK (max_tier IN ('', 'kernel', 'gvisor', 'pvm', 'hardware-kvm')),
    -- Only a certificate that has this is the node's. It changes whenever the name changes hands, and is empty in those of an older Hutch.
    ADD enrolment text NOT NULL DEFAULT '',
    -- That of the last certificate that it is known to have. No earlier one is renewed. These three are for a node that joined.
    ADD generation bigint NOT NULL DEFAULT 0,
    ADD certificate_expires_at timestamptz,
    ADD renew_at timestamptz,
    -- The operator gave the address, so the node can't change it.
    ADD address_fixed boolean NOT NULL DEFAULT true,
    -- The node gave the address, and has yet to answer there.
    ADD address_unproven boolean NOT NULL DEFAULT false,
    -- A revoked node's address is empty, so that a replica without this column doesn't reach it either.
    ADD revoked_at timestamptz,
    -- The row stays, as those of its sandboxes do.
    ADD removed_at timestamptz CHECK (removed_at IS NULL OR revoked_at IS NOT NULL);
CREATE INDEX ON nodes (renew_at) WHERE renew_at IS NOT NULL;

CREATE TABLE join_tokens (
    id         text PRIMARY KEY,
    -- Of the public half of the key that the token stands for.
    digest     bytea NOT NULL UNIQUE,
    max_tier   text NOT NULL CHECK (max_tier IN ('kernel', 'gvisor', 'pvm', 'hardware-kvm')),
    -- These two are empty if the node chooses.
    name       text NOT NULL,
    address    text NOT NULL,
    replaces   boolean NOT NULL CHECK (name <> '' OR NOT replaces),
    labels     jsonb NOT NULL,
    org_id     text REFERENCES orgs ON DELETE CASCADE,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    withdrawn_at timestamptz,
    -- The node that used it, whose enrolment is the token's id, and the key that it joined with.
    used_at    timestamptz,
    used_by    text NOT NULL DEFAULT '',
    used_key   bytea
);
CREATE INDEX ON join_tokens (created_at, id);
