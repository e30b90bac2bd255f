-- +goose Up

CREATE TABLE sinks (
    id           text PRIMARY KEY,
    org_id       text NOT NULL REFERENCES org_keys,
    name         text NOT NULL,
    kind         text NOT NULL,
    streams      text[] NOT NULL,
    -- Only to be shown. Where it really sends is sealed under the org's key, together with its credential.
    address      text NOT NULL,
    sealed       bytea NOT NULL,
    paused       boolean NOT NULL DEFAULT false,
    -- Grows with each change that a person makes, which ends the work of whoever is delivering.
    version      bigint NOT NULL DEFAULT 1,

    -- Every record of the org's chain up to this one has been dealt with.
    cursor       bigint NOT NULL,
    -- The batch under way ends at this record, if that is past the cursor, and so many of its messages have arrived.
    batch_end    bigint NOT NULL DEFAULT 0,
    batch_sent   integer NOT NULL DEFAULT 0,
    -- The smallest message that was refused as too big, or zero.
    refused_size integer NOT NULL DEFAULT 0,
    -- The record that it last called too big alone.
    refused_seq  bigint NOT NULL DEFAULT 0,
    -- The number of the latest replay, and how far the cursor had come before it.
    replay       integer NOT NULL DEFAULT 0,
    reached      bigint NOT NULL DEFAULT 0,
    missed       bigint NOT NULL DEFAULT 0,
    failures     integer NOT NULL DEFAULT 0,
    problem      text NOT NULL DEFAULT '',
    due_at       timestamptz NOT NULL DEFAULT now(),
    delivered_at timestamptz,

    -- Grows each time that a replica takes the sink, and fences the statements of the one before.
    lease        bigint NOT NULL DEFAULT 0,
    leased_until timestamptz NOT NULL DEFAULT now(),
    -- Counts the attempts that were ever logged.
    logged       bigint NOT NULL DEFAULT 0,
    created_at   timestamptz NOT NULL DEFAULT now(),
    UNIQUE (org_id, name),
    UNIQUE (org_id, id)
) WITH (fillfactor = 50);

-- A ring: each attempt takes the slot of an old one.
CREATE TABLE sink_deliveries (
    org_id      text NOT NULL,
    sink_id     text NOT NULL,
    slot        bigint NOT NULL,
    number      bigint NOT NULL,
    at          timestamptz NOT NULL,
    state       text NOT NULL CHECK (state IN ('delivered', 'failed', 'missed')),
    content     text NOT NULL,
    first_seq   bigint NOT NULL,
    last_seq    bigint NOT NULL,
    items       integer NOT NULL,
    detail      text NOT NULL,
    duration_ms integer NOT NULL,
    PRIMARY KEY (sink_id, slot),
    FOREIGN KEY (org_id, sink_id) REFERENCES sinks (org_id, id) ON DELETE CASCADE
);
