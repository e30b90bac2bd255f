-- +goose NO TRANSACTION
-- +goose Up

-- Every statement can be repeated, as the indexes are built outside a transaction, so that sandboxes can be created meanwhile.

-- A row says that the bundles of an org's sandboxes are out of date, or of one on a node. A replica finds the rows that are new to it
-- by their transactions, as neither a sequence nor a time is in the order of commits.
CREATE TABLE IF NOT EXISTS rule_changes (
    xid    bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
    org_id text REFERENCES orgs ON DELETE CASCADE,
    node   text,
    at     timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS rule_changes_xid ON rule_changes (xid);

-- As its owner, since replicas that are running fire it before their role has been granted the table.
-- +goose StatementBegin
DO $do$ BEGIN EXECUTE format($make$
    CREATE OR REPLACE FUNCTION note_rule_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = %I, pg_temp AS $$
    BEGIN
        IF TG_TABLE_NAME = 'orgs' THEN
            INSERT INTO rule_changes (org_id) VALUES (NEW.id);
        ELSE
            INSERT INTO rule_changes (node) VALUES (NEW.node);
        END IF;
        RETURN NULL;
    END $$ $make$, current_schema());
END $do$;
-- +goose StatementEnd
CREATE OR REPLACE TRIGGER rule_change AFTER UPDATE ON orgs FOR EACH ROW
    WHEN (OLD.policy_epoch <> NEW.policy_epoch) EXECUTE FUNCTION note_rule_change();
CREATE OR REPLACE TRIGGER rule_change AFTER UPDATE OF network_version ON sandboxes FOR EACH ROW EXECUTE FUNCTION note_rule_change();

-- One that was interrupted is left invalid.
DROP INDEX CONCURRENTLY IF EXISTS sandboxes_due;
CREATE INDEX CONCURRENTLY sandboxes_due ON sandboxes (expires_at) WHERE ended_at IS NULL AND state <> 'paused';
DROP INDEX CONCURRENTLY IF EXISTS sandboxes_changing;
CREATE INDEX CONCURRENTLY sandboxes_changing ON sandboxes (node) WHERE state IN ('starting', 'pausing', 'resuming', 'terminating');
DROP INDEX CONCURRENTLY IF EXISTS snapshots_unstored;
CREATE INDEX CONCURRENTLY snapshots_unstored ON snapshots (node) WHERE scope IS NULL;
