-- +goose Up

ALTER TABLE orgs
    ADD min_tier text NOT NULL DEFAULT '' CHECK (min_tier IN ('', 'kernel', 'gvisor', 'pvm', 'hardware-kvm')),
    -- A template's name to its floor.
    ADD template_min_tiers jsonb NOT NULL DEFAULT '{}';

ALTER TABLE nodes
    ADD labels jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_array_length(jsonb_path_query_array(labels, '$.*')) <= 16),
    -- The org that it is dedicated to. An org that has such a node uses no other kind.
    ADD org_id text REFERENCES orgs;
CREATE INDEX ON nodes (org_id) WHERE org_id IS NOT NULL;

-- The default is the kernel runtime's, which is the only one that a replica without this column knows.
ALTER TABLE sandboxes ADD capabilities text[] NOT NULL DEFAULT '{linux}';

-- A replica's view of the nodes is seconds old, so dedication is enforced here. The two row locks conflict:
-- of a create on a node and a dedication of that node that race, the later sees the earlier.

-- +goose StatementBegin
CREATE FUNCTION check_sandbox_node() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM nodes WHERE name = NEW.node FOR KEY SHARE;
    IF (SELECT org_id FROM nodes WHERE name = NEW.node)
        IS DISTINCT FROM (SELECT org_id FROM nodes WHERE org_id = NEW.org_id LIMIT 1) THEN
        RAISE 'node % is not for this org', NEW.node USING ERRCODE = 'check_violation', CONSTRAINT = 'dedication';
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER dedication AFTER INSERT OR UPDATE OF node ON sandboxes FOR EACH ROW EXECUTE FUNCTION check_sandbox_node();

-- +goose StatementBegin
CREATE FUNCTION check_node_org() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM nodes WHERE name = NEW.name FOR UPDATE;
    IF EXISTS (SELECT FROM sandboxes WHERE node = NEW.name AND ended_at IS NULL AND org_id <> NEW.org_id) THEN
        RAISE 'node % still runs sandboxes of other orgs', NEW.name USING ERRCODE = 'check_violation', CONSTRAINT = 'dedication';
    -- Not those that are terminating, which they stay for good on a node that is dead.
    ELSIF NEW.org_id IS NULL AND EXISTS (SELECT FROM sandboxes WHERE node = NEW.name AND ended_at IS NULL AND end_reason = '') THEN
        RAISE 'node % still runs sandboxes of the org that it is dedicated to', NEW.name USING ERRCODE = 'check_violation', CONSTRAINT = 'dedication';
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER dedication BEFORE UPDATE ON nodes FOR EACH ROW
    WHEN (OLD.org_id IS DISTINCT FROM NEW.org_id) EXECUTE FUNCTION check_node_org();
