-- The index on sandboxes is built without stopping writes, which no transaction can do. So each statement can be repeated.
-- +goose NO TRANSACTION
-- +goose Up

-- All times here are the database's.
ALTER TABLE nodes
    -- When any replica last had an answer from it.
    ADD IF NOT EXISTS heard_at timestamptz,
    ADD IF NOT EXISTS lease_seconds float8,
    -- Committed before a renewal is sent, so its own lease is always over by then.
    ADD IF NOT EXISTS lease_ends_at timestamptz,
    -- Since when it has been silent, once that is too long. Null again when it is heard.
    ADD IF NOT EXISTS lost_at timestamptz;

-- No time in one of these is billed.
CREATE TABLE IF NOT EXISTS outages (
    node     text NOT NULL REFERENCES nodes ON DELETE CASCADE,
    began_at timestamptz NOT NULL,
    ended_at timestamptz,
    PRIMARY KEY (node, began_at)
);

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION note_outage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE outages SET ended_at = now() WHERE node = NEW.name AND ended_at IS NULL;
    IF NEW.lost_at IS NOT NULL THEN
        INSERT INTO outages VALUES (NEW.name, NEW.lost_at) ON CONFLICT (node, began_at) DO UPDATE SET ended_at = NULL;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER outage AFTER UPDATE OF lost_at ON nodes FOR EACH ROW
    WHEN (OLD.lost_at IS DISTINCT FROM NEW.lost_at) EXECUTE FUNCTION note_outage();

-- What a node has reported of a window beyond what is billed. Null is none.
ALTER TABLE usage_windows ADD IF NOT EXISTS lost_ms bigint, ADD IF NOT EXISTS lost_cpu_ms bigint, ADD IF NOT EXISTS lost_egress_bytes bigint;

ALTER TABLE sandboxes
    -- Set while it is lost, which leaves its state as it was. The others up to source_at count only then.
    ADD IF NOT EXISTS lost_at timestamptz,
    ADD IF NOT EXISTS restorable_at timestamptz,
    -- Its node answers, and doesn't have it.
    ADD IF NOT EXISTS missing boolean NOT NULL DEFAULT false,
    -- The snapshot that it would be restored from.
    ADD IF NOT EXISTS source_id text,
    ADD IF NOT EXISTS source_kind text,
    ADD IF NOT EXISTS source_at timestamptz,
    -- A copy of an earlier epoch has been given up.
    ADD IF NOT EXISTS fenced_epoch bigint NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS restored_at timestamptz,
    ADD IF NOT EXISTS checkpoint_seconds integer NOT NULL DEFAULT 0,
    -- Its last one that is stored, and when its files were last found to be those.
    ADD IF NOT EXISTS checkpoint_id text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS checkpoint_at timestamptz,
    ADD IF NOT EXISTS checkpoint_error text NOT NULL DEFAULT '';

-- A loss is of the copy on one node.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION leave_loss() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.lost_at := NULL;
    NEW.missing := false;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER loss BEFORE UPDATE OF node, ended_at ON sandboxes FOR EACH ROW
    WHEN (OLD.lost_at IS NOT NULL AND (OLD.node <> NEW.node OR NEW.ended_at IS NOT NULL)) EXECUTE FUNCTION leave_loss();

-- What a node must be rid of before its lease is renewed: any copy of the sandbox from before that epoch.
CREATE TABLE IF NOT EXISTS stale_copies (
    node       text NOT NULL REFERENCES nodes ON DELETE CASCADE,
    sandbox_id text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    epoch      bigint NOT NULL,
    PRIMARY KEY (node, sandbox_id)
);
CREATE INDEX IF NOT EXISTS stale_copies_sandbox ON stale_copies (sandbox_id);

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION note_stale_copy() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stale_copies VALUES (OLD.node, OLD.id, NEW.fenced_epoch) ON CONFLICT (node, sandbox_id) DO UPDATE SET epoch = excluded.epoch;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER stale_copy AFTER UPDATE OF fenced_epoch ON sandboxes FOR EACH ROW
    WHEN (OLD.fenced_epoch <> NEW.fenced_epoch) EXECUTE FUNCTION note_stale_copy();

ALTER TABLE snapshots DROP CONSTRAINT snapshots_kind_check,
    ADD CONSTRAINT snapshots_kind_check CHECK (kind IN ('named', 'pause', 'fork', 'volume', 'checkpoint')) NOT VALID;

-- Apart from sandboxes, all of whose indexes would be written each time.
CREATE TABLE IF NOT EXISTS checkpoint_timers (
    sandbox_id text PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    -- Null unless it is running. A replica that is at it keeps this just ahead.
    due_at     timestamptz,
    -- The node's word for the files of the last one.
    mark       text NOT NULL DEFAULT '',
    -- When the first was stored. Each replaces the last, so storage is counted from then.
    first_at   timestamptz
);
CREATE INDEX IF NOT EXISTS checkpoints_due ON checkpoint_timers (due_at);

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION set_checkpoint_timer() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'terminated' THEN
        DELETE FROM checkpoint_timers WHERE sandbox_id = NEW.id;
        DELETE FROM snapshots WHERE id = NEW.checkpoint_id;
    ELSIF OLD.state IS DISTINCT FROM NEW.state THEN
        -- One that is paused more often than its interval still gets its turn.
        INSERT INTO checkpoint_timers (sandbox_id, due_at)
        VALUES (NEW.id, CASE NEW.state WHEN 'running' THEN coalesce(NEW.checkpoint_at, NEW.created_at) + make_interval(secs => NEW.checkpoint_seconds) END)
        ON CONFLICT (sandbox_id) DO UPDATE SET due_at = excluded.due_at;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER checkpoint_timer AFTER INSERT OR UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (NEW.checkpoint_seconds > 0) EXECUTE FUNCTION set_checkpoint_timer();

CREATE OR REPLACE VIEW stored_items AS
SELECT org_id, project, CASE kind WHEN 'pause' THEN sandbox_id ELSE '' END::text AS sandbox_id, size AS bytes, created_at
FROM snapshots n WHERE size > 0 AND CASE kind
    WHEN 'pause' THEN EXISTS (SELECT FROM sandboxes s WHERE s.id = n.sandbox_id AND s.pause_id = n.id AND s.ended_at IS NULL)
    WHEN 'volume' THEN EXISTS (SELECT FROM volumes v WHERE v.snapshot_id = n.id)
    ELSE kind = 'named' END
UNION ALL
SELECT n.org_id, n.project, n.sandbox_id, n.size, t.first_at
FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id AND s.checkpoint_id = n.id JOIN checkpoint_timers t ON t.sandbox_id = s.id WHERE n.kind = 'checkpoint'
UNION ALL
SELECT org_id, '', '', max(size), min(created_at) FROM templates GROUP BY org_id, digest
UNION ALL
SELECT i.org_id, '', '', i.size, min(n.created_at) FROM image_sizes i JOIN snapshots n ON n.template_object = i.object AND n.template_object <> ''
WHERE n.kind IN ('named', 'pause') AND NOT EXISTS (SELECT FROM templates t WHERE t.scope = i.scope AND t.object = i.object) GROUP BY i.org_id, i.object
UNION ALL
SELECT r.org_id, w.project, '', greatest(max(r.size), sum(r.added))::bigint, min(r.created_at)
FROM workspaces w JOIN revisions r ON r.workspace_id = w.id AND r.org_id = w.org_id GROUP BY r.org_id, w.id;

-- What each sandbox would be restored from: the newest of its own that is in the store, or else the one that it was forked from.
CREATE OR REPLACE VIEW restore_sources AS
SELECT s.id AS sandbox_id, n.id, n.kind, n.created_at FROM sandboxes s LEFT JOIN LATERAL (
    SELECT o.id, o.kind, o.created_at FROM snapshots o
    WHERE o.scope IS NOT NULL AND o.id = ANY (ARRAY[s.checkpoint_id, s.pause_id, CASE WHEN s.parent_id <> '' THEN s.origin_id END]
        || ARRAY(SELECT m.id FROM snapshots m WHERE m.sandbox_id = s.id AND m.kind = 'named'))
    -- A named one has no volumes.
    ORDER BY o.kind = 'named' AND s.volumes @> '[{"read_only": false}]', o.created_at DESC LIMIT 1) n ON true;

-- A build that was cut short leaves an index that is of no use.
DROP INDEX IF EXISTS snapshots_named;
CREATE INDEX CONCURRENTLY snapshots_named ON snapshots (sandbox_id) WHERE kind = 'named';
DROP INDEX IF EXISTS sandboxes_lost;
CREATE INDEX CONCURRENTLY sandboxes_lost ON sandboxes (node) WHERE lost_at IS NOT NULL;
