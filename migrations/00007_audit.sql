-- +goose Up

-- From here on, records is a queue: controlplane/trail moves each committed row into its org's chain.
-- Giving its empty pages back would lock out every action.
ALTER TABLE records SET (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0);

-- The line is the record, as docs/audit.md has it. The other columns only find it.
CREATE TABLE audit_chain (
    seq        bigint NOT NULL,
    at         timestamptz NOT NULL,
    org_id     text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    project    text COLLATE "C" NOT NULL,
    request_id text COLLATE "C" NOT NULL,
    actor_id   text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    action     text COLLATE "C" NOT NULL,
    sandbox_id text COLLATE "C" NOT NULL,
    outcome    text COLLATE "C" NOT NULL,
    line       text NOT NULL,
    PRIMARY KEY (org_id, seq)
);
CREATE INDEX ON audit_chain (org_id, at, seq);
CREATE INDEX ON audit_chain (org_id, action, at, seq);
CREATE INDEX ON audit_chain (org_id, split_part(action, '.', 1), at, seq);
CREATE INDEX ON audit_chain (org_id, actor_id, at, seq) WHERE actor_id <> '';
CREATE INDEX ON audit_chain (org_id, account_id, at, seq) WHERE account_id <> '';
CREATE INDEX ON audit_chain (org_id, sandbox_id, at, seq) WHERE sandbox_id <> '';
CREATE INDEX ON audit_chain (org_id, outcome, at, seq) WHERE outcome <> '';
CREATE INDEX ON audit_chain USING hash (request_id) WHERE request_id <> '';

CREATE TABLE audit_heads (
    org_id         text PRIMARY KEY,
    -- Of the newest record.
    seq            bigint NOT NULL DEFAULT 0,
    hash           text NOT NULL DEFAULT '',
    -- The oldest record that retention has left.
    first_seq      bigint NOT NULL DEFAULT 1,
    -- Of the four above, under a key that is not in the database.
    mac            bytea NOT NULL DEFAULT '',
    -- Null while the newest record is a checkpoint.
    unsigned_since timestamptz
) WITH (fillfactor = 50);
CREATE INDEX ON audit_heads (unsigned_since) WHERE unsigned_since IS NOT NULL;

CREATE TABLE audit_retention (
    org_id         text PRIMARY KEY,
    days           integer NOT NULL DEFAULT 90 CHECK (days BETWEEN 7 AND 3650),
    -- The warning that stands: the records up to this one go a week after it.
    warned_through bigint,
    warned_at      timestamptz
);

-- This stops a mistake by the tables' owner. What stops the application is that its role has no such rights.
-- +goose StatementBegin
CREATE FUNCTION guard_audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('hutch.sealing', true) IS DISTINCT FROM 'on' THEN
        RAISE 'the audit trail is append-only: % on % is refused', TG_OP, TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER guard BEFORE UPDATE OR DELETE OR TRUNCATE ON records EXECUTE FUNCTION guard_audit();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON audit_chain EXECUTE FUNCTION guard_audit();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON audit_heads EXECUTE FUNCTION guard_audit();
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON audit_retention EXECUTE FUNCTION guard_audit();

-- What Hutch records by itself, in the transaction of the change. The outcome is 'intent' or 'event'.
-- +goose StatementBegin
CREATE FUNCTION record_system(org text, project text, action text, sandbox text, outcome text, details json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, account_id, action, sandbox_id, outcome, details)
    VALUES (org, project, '', clock_timestamp(), 'system', '', '', action, sandbox, outcome, details);
END $$;
-- +goose StatementEnd

-- The functions named audit_* are all that the application's role can do to the trail.

-- Takes rows out of the queue, each for one line in the chain.
-- +goose StatementBegin
CREATE FUNCTION audit_append(org text, head bigint, queued bigint[], lines text[], new_hash text, new_mac bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET enable_seqscan = off SET enable_nestloop = off SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    moved bigint;
BEGIN
    PERFORM set_config('hutch.sealing', 'on', true);
    INSERT INTO audit_heads (org_id) VALUES (org) ON CONFLICT DO NOTHING;
    UPDATE audit_heads SET seq = head + cardinality(queued), hash = new_hash, mac = new_mac, unsigned_since = coalesce(unsigned_since, now())
    WHERE org_id = org AND seq = head;
    IF NOT FOUND THEN
        RAISE 'the chain of org % does not end at record %', org, head;
    END IF;
    WITH taken AS (DELETE FROM records WHERE org_id = org AND seq = ANY (queued) RETURNING *)
    INSERT INTO audit_chain (org_id, seq, at, kind, project, request_id, actor_id, account_id, action, sandbox_id, outcome, line)
    SELECT org, head + l.place, r.at, CASE WHEN r.outcome IN ('intent', 'event') THEN r.outcome ELSE 'outcome' END, r.project, r.request_id,
        CASE r.actor_kind WHEN 'system' THEN 'system' ELSE r.actor_id END, r.account_id, r.action, r.sandbox_id,
        CASE WHEN r.outcome IN ('intent', 'event') THEN '' ELSE r.outcome END, l.line
    FROM unnest(queued, lines) WITH ORDINALITY AS l (seq, line, place) JOIN taken r ON r.seq = l.seq
    WHERE starts_with(l.line, '{"v":1,"org":"' || org || '","seq":' || head + l.place || ',');
    GET DIAGNOSTICS moved = ROW_COUNT;
    IF moved IS DISTINCT FROM cardinality(queued) OR moved <> (SELECT count(DISTINCT q) FROM unnest(queued) q) THEN
        RAISE 'each queued record needs a line of its own';
    END IF;
    PERFORM set_config('hutch.sealing', '', true);
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION audit_sign(org text, head bigint, checkpoint text, new_hash text, new_mac bytea) RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM set_config('hutch.sealing', 'on', true);
    UPDATE audit_heads SET seq = head + 1, hash = new_hash, mac = new_mac, unsigned_since = NULL WHERE org_id = org AND seq = head;
    IF NOT FOUND THEN
        RAISE 'the chain of org % does not end at record %', org, head;
    END IF;
    INSERT INTO audit_chain (org_id, seq, at, kind, project, request_id, actor_id, account_id, action, sandbox_id, outcome, line)
    VALUES (org, head + 1, (checkpoint::json->>'at')::timestamptz, 'checkpoint', '', '', '', '', 'audit.checkpoint', '', '', checkpoint);
    PERFORM set_config('hutch.sealing', '', true);
END $$;
-- +goose StatementEnd

-- A change withdraws the warning, so a shorter retention waits its week too.
-- +goose StatementBegin
CREATE FUNCTION audit_set_retention(org text, new_days integer) RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM set_config('hutch.sealing', 'on', true);
    INSERT INTO audit_retention AS r (org_id, days) VALUES (org, new_days)
    ON CONFLICT (org_id) DO UPDATE SET days = new_days, warned_through = NULL, warned_at = NULL WHERE r.days <> new_days;
    PERFORM set_config('hutch.sealing', '', true);
END $$;
-- +goose StatementEnd

-- Warns of the oldest records that will be past the retention in a week, unless a warning stands.
-- +goose StatementBegin
CREATE FUNCTION audit_warn(org text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET enable_sort = off AS $$
DECLARE
    r audit_retention;
    h audit_heads;
    cutoff timestamptz;
    through bigint;
BEGIN
    PERFORM set_config('hutch.sealing', 'on', true);
    INSERT INTO audit_retention (org_id) VALUES (org) ON CONFLICT DO NOTHING;
    SELECT * INTO r FROM audit_retention WHERE org_id = org FOR UPDATE;
    SELECT * INTO h FROM audit_heads WHERE org_id = org;
    IF r.warned_at IS NULL THEN
        cutoff := now() - make_interval(hours => 24 * (r.days - 7));
        through := coalesce((SELECT seq - 1 FROM audit_chain WHERE org_id = org AND seq >= h.first_seq AND at > cutoff ORDER BY seq LIMIT 1), h.seq);
    END IF;
    IF through >= h.first_seq THEN
        UPDATE audit_retention SET warned_through = through, warned_at = now() WHERE org_id = org;
        PERFORM record_system(org, '', 'audit.retention_warning', '', 'intent', json_build_object('retention_days', r.days,
            'from', h.first_seq, 'through', through, 'older_than', cutoff, 'prune_at', now() + interval '168 hours'));
    END IF;
    PERFORM set_config('hutch.sealing', '', true);
END $$;
-- +goose StatementEnd

-- Gives up the records that were warned of a week ago and are past the retention. It returns the oldest that is left.
-- +goose StatementBegin
CREATE FUNCTION audit_prune(org text) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET enable_sort = off AS $$
DECLARE
    r audit_retention;
    oldest bigint := (SELECT first_seq FROM audit_heads WHERE org_id = org);
    through bigint;
BEGIN
    SELECT * INTO r FROM audit_retention WHERE org_id = org AND warned_at <= now() - interval '168 hours' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN oldest;
    END IF;
    PERFORM set_config('hutch.sealing', 'on', true);
    through := least(r.warned_through, (SELECT seq - 1 FROM audit_chain
        WHERE org_id = org AND seq >= oldest AND at > now() - make_interval(hours => 24 * r.days) ORDER BY seq LIMIT 1));
    UPDATE audit_retention SET warned_through = NULL, warned_at = NULL WHERE org_id = org;
    IF through >= oldest THEN
        UPDATE audit_heads SET first_seq = through + 1 WHERE org_id = org;
        PERFORM record_system(org, '', 'audit.prune', '', 'intent',
            json_build_object('retention_days', r.days, 'from', oldest, 'through', through, 'warned_at', r.warned_at));
    END IF;
    PERFORM set_config('hutch.sealing', '', true);
    RETURN greatest(oldest, through + 1);
END $$;
-- +goose StatementEnd

-- Deletes some of what audit_prune has given up, and says whether there was any.
-- +goose StatementBegin
CREATE FUNCTION audit_sweep(org text) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    kept bigint := (SELECT first_seq FROM audit_heads WHERE org_id = org);
    oldest bigint := (SELECT min(seq) FROM audit_chain WHERE org_id = org);
BEGIN
    PERFORM set_config('hutch.sealing', 'on', true);
    DELETE FROM audit_chain WHERE org_id = org AND seq >= oldest AND seq < kept AND seq < oldest + 10000;
    PERFORM set_config('hutch.sealing', '', true);
    RETURN coalesce(oldest < kept, false);
END $$;
-- +goose StatementEnd

-- With pg_temp last, a caller's temporary table can't stand in for one of these.
-- +goose StatementBegin
DO $$
DECLARE
    f regprocedure;
BEGIN
    FOR f IN SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname = current_schema() AND p.prosecdef AND starts_with(p.proname, 'audit_') LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, %I, pg_temp', f, current_schema());
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f);
    END LOOP;
END $$;
-- +goose StatementEnd

-- Only of a sandbox that has been resumed or moved, so that a create doesn't pay for it.
CREATE TABLE sandbox_pasts (
    sandbox_id     text PRIMARY KEY,
    -- Their spools may still hold its connections.
    nodes          text[] NOT NULL DEFAULT '{}',
    paused_seconds float8 NOT NULL DEFAULT 0
);

-- +goose StatementBegin
CREATE FUNCTION remember_node() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sandbox_pasts AS p (sandbox_id, nodes) VALUES (OLD.id, ARRAY[OLD.node])
    ON CONFLICT (sandbox_id) DO UPDATE SET nodes = array_remove(p.nodes, OLD.node) || OLD.node;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER moved AFTER UPDATE OF node ON sandboxes FOR EACH ROW WHEN (OLD.node <> NEW.node) EXECUTE FUNCTION remember_node();

-- +goose StatementBegin
CREATE FUNCTION record_sandbox_event() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    event text := TG_ARGV[0];
    more jsonb := '{}';
    ran numeric;
BEGIN
    IF event = 'sandbox.paused' THEN
        more := jsonb_build_object('reason', NEW.pause_reason, 'kept', NEW.pause_kept);
    ELSIF event = 'sandbox.resumed' THEN
        INSERT INTO sandbox_pasts AS p (sandbox_id, paused_seconds) VALUES (NEW.id, extract(epoch FROM now() - OLD.paused_at))
        ON CONFLICT (sandbox_id) DO UPDATE SET paused_seconds = p.paused_seconds + excluded.paused_seconds;
        more := jsonb_build_object('restored', NEW.restored);
    ELSIF event = 'sandbox.terminated' THEN
        ran := round(greatest(0, extract(epoch FROM coalesce(NEW.paused_at, NEW.ended_at) - NEW.created_at)
            - coalesce((SELECT paused_seconds FROM sandbox_pasts WHERE sandbox_id = NEW.id), 0))::numeric, 3);
        SELECT jsonb_build_object('reason', NEW.end_reason, 'resources', jsonb_build_object(
            'running_seconds', ran, 'vcpu_seconds', ran * NEW.vcpu, 'memory_mib_seconds', ran * NEW.memory_mib,
            'bytes_sent', coalesce(sum(bytes_sent), 0), 'bytes_received', coalesce(sum(bytes_received), 0)))
        INTO more FROM traffic WHERE sandbox_id = NEW.id;
    END IF;
    PERFORM record_system(NEW.org_id, NEW.project, event, NEW.id, 'event', (jsonb_strip_nulls(jsonb_build_object(
        'template', NEW.template, 'template_digest', NEW.template_digest, 'image', nullif(NEW.image, ''), 'runtime', NEW.runtime, 'tier', NEW.tier,
        'vcpu', NEW.vcpu, 'memory_mib', NEW.memory_mib, 'disk_mib', NEW.disk_mib, 'parent', nullif(NEW.parent_id, ''))) || more)::json);
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER created AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION record_sandbox_event('sandbox.created');
CREATE TRIGGER paused AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state = 'pausing' AND NEW.state = 'paused') EXECUTE FUNCTION record_sandbox_event('sandbox.paused');
CREATE TRIGGER resumed AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state = 'resuming' AND NEW.state = 'running' AND OLD.paused_at IS NOT NULL) EXECUTE FUNCTION record_sandbox_event('sandbox.resumed');
CREATE TRIGGER terminated AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> 'terminated' AND NEW.state = 'terminated') EXECUTE FUNCTION record_sandbox_event('sandbox.terminated');

-- +goose StatementBegin
CREATE FUNCTION record_revision_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM record_system(NEW.org_id, w.project, 'revision.created', NEW.sandbox_id, 'event', json_build_object('workspace', w.name,
        'revision', NEW.id, 'parents', NEW.parents, 'side', NEW.side, 'digest', NEW.digest, 'entries', NEW.entries, 'size', NEW.size))
    FROM workspaces w WHERE w.id = NEW.workspace_id;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER created AFTER INSERT ON revisions FOR EACH ROW EXECUTE FUNCTION record_revision_event();
