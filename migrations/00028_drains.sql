-- +goose NO TRANSACTION
-- +goose Up

-- Each statement commits alone and can be repeated: holding one table while waiting for another could deadlock with a create.

ALTER TABLE nodes
    -- The most sandboxes that the operator lets it have.
    ADD IF NOT EXISTS cap integer CHECK (cap > 0),
    ADD IF NOT EXISTS cordoned_at timestamptz,
    ADD IF NOT EXISTS drain_started_at timestamptz,
    -- The drain may move a sandbox without memory that its runtime could have kept.
    ADD IF NOT EXISTS drain_restarts boolean NOT NULL DEFAULT false;

ALTER TABLE sandboxes
    -- How often a drain has moved it, when last, and what it kept then.
    ADD IF NOT EXISTS moves integer NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS moved_at timestamptz,
    ADD IF NOT EXISTS move_kept text NOT NULL DEFAULT '',
    -- Its expires_at, while a drain has it paused.
    ADD IF NOT EXISTS move_deadline timestamptz;

CREATE INDEX IF NOT EXISTS snapshots_frozen_on ON snapshots (node) WHERE frozen;
CREATE INDEX IF NOT EXISTS snapshots_only_on ON snapshots (node) WHERE scope IS NULL;

-- The sandboxes that a drain has yet to take off a node. A row lasts until its sandbox runs again.
CREATE TABLE IF NOT EXISTS moves (
    sandbox_id text PRIMARY KEY,
    org_id     text NOT NULL,
    project    text NOT NULL,
    node       text NOT NULL,
    -- A replica that has taken it puts due_at off for as long as it works. Else that is the next try.
    taken      boolean NOT NULL DEFAULT false,
    due_at     timestamptz NOT NULL DEFAULT now(),
    -- Why the last try failed, and how many have that interrupted the sandbox.
    obstacle   text NOT NULL DEFAULT '',
    setbacks   integer NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS moves_due ON moves (due_at);
CREATE INDEX IF NOT EXISTS moves_from ON moves (node);
CREATE INDEX IF NOT EXISTS moves_under_way ON moves (org_id) WHERE taken;

-- The sandboxes that take a place on a node, as the node itself counts them.
CREATE OR REPLACE VIEW residents AS
SELECT id, org_id, project, node FROM sandboxes WHERE ended_at IS NULL AND state <> 'paused'
UNION ALL
SELECT s.id, s.org_id, s.project, n.node FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id AND s.pause_id = n.id WHERE n.frozen AND s.state = 'paused';

-- Those whose last try has failed, and that are still in their drain's way.
CREATE OR REPLACE VIEW stuck_moves AS
SELECT m.sandbox_id, m.org_id, m.node, m.obstacle FROM moves m WHERE m.obstacle <> '' AND NOT m.taken
  AND (EXISTS (SELECT FROM residents r WHERE r.id = m.sandbox_id AND r.node = m.node)
    OR EXISTS (SELECT FROM sandboxes s WHERE s.id = m.sandbox_id AND s.pause_id <> '' AND s.pause_reason = 'drain' AND s.ended_at IS NULL));

-- What would be lost with its node's disk. A volume's is stored by the sandbox that writes it, before that ends.
CREATE OR REPLACE VIEW sole_snapshots AS
SELECT n.id, n.org_id, n.node FROM snapshots n WHERE n.scope IS NULL AND (n.kind IN ('named', 'fork')
    OR n.kind = 'pause' AND EXISTS (SELECT FROM sandboxes s WHERE s.id = n.sandbox_id AND s.pause_id = n.id AND s.ended_at IS NULL));

-- As before, and one that is being moved keeps its room.
CREATE OR REPLACE VIEW holdings AS
SELECT id, org_id, project, created_by AS key_id, vcpu, memory_mib, 'awake'::text AS kind, 'infinity'::timestamptz AS yields_from FROM sandboxes
WHERE ended_at IS NULL AND state <> 'paused'
  AND (end_reason = '' OR end_reason <> 'start_failed' AND NOT discard AND (workspace_id <> '' OR volumes <> '[]'))
UNION ALL
SELECT s.id, n.org_id, s.project, s.created_by, s.vcpu, s.memory_mib, 'frozen',
    CASE s.pause_reason WHEN 'timeout' THEN 'epoch'::timestamptz WHEN 'idle' THEN s.paused_at ELSE 'infinity' END
FROM snapshots n JOIN sandboxes s ON s.id = n.sandbox_id AND s.pause_id = n.id WHERE n.frozen AND s.state = 'paused'
UNION ALL
SELECT id, org_id, project, key_id, vcpu, memory_mib, 'granted', 'infinity' FROM tickets_in_line WHERE granted AND lapses_at > now()
UNION ALL
SELECT s.id, m.org_id, s.project, s.created_by, s.vcpu, s.memory_mib, 'awake', 'infinity' FROM moves m JOIN sandboxes s ON s.id = m.sandbox_id
WHERE m.taken AND s.state = 'paused' AND s.pause_reason = 'drain' AND NOT EXISTS (SELECT FROM snapshots n WHERE n.id = s.pause_id AND n.frozen);

-- A replica's view of the nodes is seconds old, so cordons and caps are enforced here, with the row locks of a dedication.
-- Fails unless the node takes that many more than are stored. On one with a cap, nobody else adds any until the transaction ends.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION enter_node(wanted text, more integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    door record;
BEGIN
    PERFORM FROM nodes WHERE name = wanted FOR KEY SHARE;
    SELECT cap, coalesce(cordoned_at, revoked_at) AS cordoned_at INTO door FROM nodes WHERE name = wanted;
    IF door.cordoned_at IS NOT NULL THEN
        RAISE 'node % is cordoned', wanted USING ERRCODE = 'check_violation', CONSTRAINT = 'cordon';
    ELSIF door.cap IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended('places on ' || wanted, 0));
        IF (SELECT count(*) FROM residents WHERE node = wanted) + more > door.cap THEN
            RAISE 'node % is at its cap', wanted USING ERRCODE = 'check_violation', CONSTRAINT = 'node_cap';
        END IF;
    END IF;
END $$;
-- +goose StatementEnd

-- The same for a transaction that goes on to try another node. Returns the constraint that refuses, and then keeps no lock.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION try_node(wanted text, more integer) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    refusal text := '';
BEGIN
    BEGIN
        PERFORM enter_node(wanted, more);
    EXCEPTION WHEN check_violation THEN
        GET STACKED DIAGNOSTICS refusal = CONSTRAINT_NAME;
    END;
    RETURN refusal;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION check_new_resident() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_node(NEW.node, 0);
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER entry AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION check_new_resident();

-- It runs at the commit, as a resume changes the state and then the node. Let in regardless are one that only has
-- its work to save, one that thaws where it is frozen, and one that a drain takes back for want of another node.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION check_returning_resident() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_node(s.node, 0) FROM sandboxes s WHERE s.id = NEW.id AND s.state IN ('starting', 'resuming')
        AND NOT EXISTS (SELECT FROM snapshots n WHERE n.id = s.pause_id AND n.node = s.node AND (n.frozen OR s.pause_reason = 'drain'));
    RETURN NULL;
END $$;
-- +goose StatementEnd
-- +goose StatementBegin
DO $$ BEGIN
    CREATE CONSTRAINT TRIGGER reentry AFTER UPDATE OF state, node ON sandboxes DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
        WHEN (OLD.node <> NEW.node OR OLD.state = 'paused' AND NEW.state = 'resuming') EXECUTE FUNCTION check_returning_resident();
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION await_entries() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM nodes WHERE name = NEW.name FOR UPDATE;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER entry BEFORE UPDATE OF cap, cordoned_at ON nodes FOR EACH ROW
    WHEN (OLD.cap IS DISTINCT FROM NEW.cap OR OLD.cordoned_at IS DISTINCT FROM NEW.cordoned_at) EXECUTE FUNCTION await_entries();

-- A drain's pause is none of the tenant's: it stops no clock and begins no new run, whoever ends it.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION carry_over_move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.state = 'running' THEN
        NEW.move_deadline := CASE WHEN OLD.seconds_left IS NULL THEN OLD.expires_at END;
    ELSIF NEW.state = 'paused' THEN
        NEW.seconds_left := OLD.seconds_left;
    ELSIF NEW.state = 'running' THEN
        NEW.run_began_at := OLD.run_began_at;
        NEW.run_ends_at := OLD.run_ends_at;
        IF NEW.suspended_at IS NULL THEN
            NEW.expires_at := least(coalesce(OLD.move_deadline, NEW.expires_at), NEW.run_ends_at);
        END IF;
        NEW.move_deadline := NULL;
        IF EXISTS (SELECT FROM snapshots WHERE id = OLD.pause_id AND node <> NEW.node) THEN
            NEW.moves := OLD.moves + 1;
            NEW.moved_at := now();
            NEW.move_kept := NEW.restored;
        END IF;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
-- Its name puts it after the trigger "run".
CREATE OR REPLACE TRIGGER run_through_move BEFORE UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> NEW.state AND NEW.pause_reason = 'drain' AND (OLD.pause_id <> '' OR NEW.pause_id <> '')) EXECUTE FUNCTION carry_over_move();
