-- +goose Up

-- The generations of keys.json that have been put to use. The highest is the active one. No secret is here.
CREATE TABLE key_generations (
    number       integer PRIMARY KEY,
    -- As installation.pepper_check, which has the active one's.
    fingerprint  bytea NOT NULL,
    activated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retired_at   timestamptz
);

-- What each running replica says of its keys.
CREATE TABLE key_holders (
    id           text PRIMARY KEY,
    name         text NOT NULL,
    fingerprints bytea[] NOT NULL,
    active       integer NOT NULL,
    seen_at      timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

-- A credential's first digest goes on naming its secret, to open calls and to the tokens that it made. This is the way to it from a later generation's.
CREATE TABLE moved_digests (
    original bytea PRIMARY KEY,
    digest   bytea NOT NULL UNIQUE
);

-- Takes a secret's digest under each generation, and returns the one that its credential has.
-- +goose StatementBegin
CREATE FUNCTION original_digest(digests bytea[]) RETURNS bytea LANGUAGE plpgsql STABLE AS $$
DECLARE
    given bytea;
    found_one bytea;
BEGIN
    FOREACH given IN ARRAY digests LOOP
        SELECT original INTO found_one FROM moved_digests WHERE digest = given;
        IF FOUND THEN
            RETURN found_one;
        ELSIF cardinality(digests) = 1 THEN
            RETURN given;
        ELSIF EXISTS (SELECT FROM credentials WHERE digest = given OR old_digest = given) THEN
            RETURN given;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- No replica starts while one is unfinished.
CREATE TABLE restores (
    id          text PRIMARY KEY,
    backup_id   text NOT NULL,
    taken_at    timestamptz NOT NULL,
    finished_at timestamptz
);

-- A backup holds this lock from before its snapshot until it has copied the objects of that. So no collector, of any release, deletes one meanwhile.
-- +goose StatementBegin
CREATE FUNCTION spare_for_backup() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE d.datname = current_database() AND l.locktype = 'advisory' AND (l.classid, l.objid, l.objsubid) = (1752527971, 1, 2) AND l.granted) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER backup BEFORE UPDATE OF claimed ON store_trash FOR EACH ROW EXECUTE FUNCTION spare_for_backup();
