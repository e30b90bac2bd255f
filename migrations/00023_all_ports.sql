-- +goose Up
-- A sandbox whose every port is a preview has one exposure, that of port 0, for as long as it lives.
-- +goose StatementBegin
CREATE FUNCTION note_all_ports() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO exposures SELECT '0-' || NEW.id, NEW.id, 0, NEW.org_id, c.id, c.account_id, NEW.created_at, NEW.ended_at
    FROM credentials c WHERE c.id = NEW.created_by
    ON CONFLICT (label, sandbox_id, port) DO UPDATE SET last_at = excluded.last_at;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER all_ports AFTER INSERT OR UPDATE OF ended_at ON sandboxes FOR EACH ROW WHEN (NEW.extras -> 'ports' IS NOT NULL) EXECUTE FUNCTION note_all_ports();
