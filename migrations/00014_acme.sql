-- +goose Up

-- Certificates, their keys, ACME accounts and open challenges, under certmagic's paths. They are the installation's, and no org's.
CREATE TABLE acme_files (
    path       text PRIMARY KEY,
    -- Under the installation's keys, bound to the path. Its first byte is a version.
    sealed     bytea NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- Leases, as an order may take longer than a connection should be held.
CREATE TABLE acme_locks (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);
