-- +goose Up

ALTER TABLE accounts ADD email_verified_at timestamptz;
UPDATE accounts SET email_verified_at = now() WHERE operator AND email <> '';

-- A deleted org's row goes last, once its sandboxes have ended and its data is shredded.
ALTER TABLE orgs ADD deleted_at timestamptz;
CREATE INDEX ON orgs (deleted_at) WHERE deleted_at IS NOT NULL;
-- Those whose audit trail is yet to go.
CREATE TABLE deleted_orgs (id text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());

ALTER TABLE projects
    -- Every member of the org works in it, with their role in the org.
    ADD open boolean NOT NULL DEFAULT true,
    -- Its name stays taken, or a new project's members would see its sandboxes and records.
    ADD deleted_at timestamptz;

CREATE TABLE roles (
    org_id      text NOT NULL REFERENCES orgs ON DELETE CASCADE,
    name        text NOT NULL CHECK (name ~ '^[a-z0-9][a-z0-9_-]*$' AND name NOT IN ('owner', 'admin', 'member', 'viewer', 'billing')),
    permissions text[] NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, name)
);

-- Null for a built-in role. Through it, a foreign key keeps a role that is in use.
CREATE FUNCTION custom_role(role text) RETURNS text LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE WHEN role NOT IN ('owner', 'admin', 'member', 'viewer', 'billing') THEN role END $$;

ALTER TABLE memberships
    DROP CONSTRAINT memberships_role_check,
    ADD custom_role text GENERATED ALWAYS AS (custom_role(role)) STORED,
    ADD FOREIGN KEY (org_id, custom_role) REFERENCES roles;

CREATE TABLE project_members (
    org_id      text NOT NULL,
    project     text NOT NULL,
    account_id  text NOT NULL,
    role        text NOT NULL,
    custom_role text GENERATED ALWAYS AS (custom_role(role)) STORED,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, account_id, project),
    FOREIGN KEY (org_id, project) REFERENCES projects ON DELETE CASCADE,
    FOREIGN KEY (org_id, account_id) REFERENCES memberships ON DELETE CASCADE,
    FOREIGN KEY (org_id, custom_role) REFERENCES roles
);
CREATE INDEX ON project_members (org_id, project);

-- It has no secret: whoever has proved the address may accept it.
CREATE TABLE invitations (
    id          text PRIMARY KEY,
    org_id      text NOT NULL,
    email       text NOT NULL CHECK (email = lower(email)),
    role        text NOT NULL,
    custom_role text GENERATED ALWAYS AS (custom_role(role)) STORED,
    invited_by  text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz NOT NULL,
    UNIQUE (org_id, email),
    FOREIGN KEY (org_id, invited_by) REFERENCES memberships ON DELETE CASCADE,
    FOREIGN KEY (org_id, custom_role) REFERENCES roles ON DELETE CASCADE
);
CREATE INDEX ON invitations (email);

-- A sign-in. In each org that it enters, it acts through a credential of that org.
CREATE TABLE sessions (
    id           text PRIMARY KEY,
    account_id   text NOT NULL REFERENCES accounts,
    -- As a credential's.
    digest       bytea NOT NULL UNIQUE,
    -- The one org that it may enter, if that org's provider vouched for it.
    org_id       text REFERENCES orgs ON DELETE CASCADE,
    method       text NOT NULL DEFAULT 'password',
    address      text NOT NULL DEFAULT '',
    user_agent   text NOT NULL DEFAULT '',
    created_at   timestamptz NOT NULL DEFAULT now(),
    last_used_at timestamptz NOT NULL DEFAULT now(),
    expires_at   timestamptz NOT NULL
);
CREATE INDEX ON sessions (account_id);
CREATE INDEX ON sessions (expires_at);
CREATE INDEX ON sessions (org_id) WHERE org_id IS NOT NULL;

INSERT INTO sessions (id, account_id, digest, created_at, last_used_at, expires_at)
SELECT id, account_id, digest, created_at, created_at, expires_at FROM credentials WHERE kind = 'session' AND revoked_at IS NULL AND expires_at > now();

ALTER TABLE credentials
    -- A session's credential works only while this is set.
    ADD session_id text REFERENCES sessions ON DELETE SET NULL,
    ADD last_used_at timestamptz,
    -- What it was before its last rotation, and until when that works.
    ADD old_digest bytea UNIQUE,
    ADD old_account_id text REFERENCES accounts,
    ADD old_expires_at timestamptz;
UPDATE credentials SET session_id = id WHERE id IN (SELECT id FROM sessions);
CREATE UNIQUE INDEX ON credentials (session_id, org_id) WHERE session_id IS NOT NULL;
CREATE INDEX ON credentials (org_id, account_id) WHERE revoked_at IS NULL;
CREATE INDEX ON credentials (org_id, project, created_at, id) WHERE kind = 'key';

-- So that nothing revives if the person joins again.
-- +goose StatementBegin
CREATE FUNCTION end_member_access() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE credentials SET revoked_at = now(), session_id = NULL
    WHERE org_id = OLD.org_id AND account_id = OLD.account_id AND kind <> 'key' AND revoked_at IS NULL;
    DELETE FROM sessions WHERE org_id = OLD.org_id AND account_id = OLD.account_id;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER left_org AFTER DELETE ON memberships FOR EACH ROW EXECUTE FUNCTION end_member_access();

-- Attempts in a fixed window. The key is an HMAC, as it may be made of what somebody mistyped.
CREATE TABLE throttles (
    key      bytea PRIMARY KEY,
    attempts integer NOT NULL,
    ends_at  timestamptz NOT NULL
);
CREATE INDEX ON throttles (ends_at);

CREATE INDEX ON audit_chain (org_id, project, at, seq) WHERE project <> '';

-- Deletes some of the trail of an org that has been deleted, and says whether there may be more.
-- +goose StatementBegin
CREATE FUNCTION audit_shred(org text) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    oldest bigint := (SELECT min(seq) FROM audit_chain WHERE org_id = org);
BEGIN
    -- The application's role can mark any org as deleted, so the trail outlives that by as long as a warning of pruning would.
    IF EXISTS (SELECT FROM orgs WHERE id = org) OR EXISTS (SELECT FROM records WHERE org_id = org)
        OR (SELECT max(at) FROM audit_chain WHERE org_id = org) > now() - interval '168 hours' THEN
        RETURN false;
    END IF;
    PERFORM set_config('hutch.sealing', 'on', true);
    DELETE FROM audit_chain WHERE org_id = org AND seq >= oldest AND seq < oldest + 10000;
    IF oldest IS NULL THEN
        DELETE FROM audit_heads WHERE org_id = org;
        DELETE FROM audit_retention WHERE org_id = org;
    END IF;
    PERFORM set_config('hutch.sealing', '', true);
    RETURN oldest IS NOT NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
DO $$
BEGIN
    EXECUTE format('ALTER FUNCTION audit_shred SET search_path = pg_catalog, %I, pg_temp', current_schema());
    REVOKE ALL ON FUNCTION audit_shred FROM PUBLIC;
END $$;
-- +goose StatementEnd
