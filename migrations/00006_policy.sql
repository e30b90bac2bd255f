-- +goose Up

-- The decision on an intent, and who delegated to its actor.
ALTER TABLE records
    ADD delegation  text[] NOT NULL DEFAULT '{}',
    ADD tier        text NOT NULL DEFAULT '',
    ADD rule        text NOT NULL DEFAULT '',
    ADD policies    text[] NOT NULL DEFAULT '{}',
    ADD approval_id text NOT NULL DEFAULT '';

-- The people and the credentials that made it and its ancestors, each once: "person:ID", "key:ID". It is under each key's policy.
ALTER TABLE sandboxes ADD lineage text[] NOT NULL DEFAULT '{}';
WITH RECURSIVE makers AS (
    SELECT s.id, s.parent_id, s.created_by, 0 AS depth FROM sandboxes s
    UNION ALL
    SELECT m.id, s.parent_id, s.created_by, m.depth + 1 FROM makers m JOIN sandboxes s ON s.id = m.parent_id
), links AS (
    SELECT m.id, link, max(2 * m.depth - place) AS age
    FROM makers m JOIN credentials c ON c.id = m.created_by,
        unnest(ARRAY['person:' || c.account_id, c.kind || ':' || c.id]) WITH ORDINALITY AS l (link, place)
    GROUP BY m.id, link
)
UPDATE sandboxes s SET lineage = l.lineage
FROM (SELECT id, array_agg(link ORDER BY age DESC) AS lineage FROM links GROUP BY id) l WHERE l.id = s.id;

-- Every version is kept. The system's has no org, and an empty source means that there is no policy.
CREATE TABLE policies (
    org_id     text NOT NULL,
    level      text NOT NULL CHECK (level IN ('system', 'org', 'project', 'key')),
    subject    text NOT NULL,
    version    bigint NOT NULL,
    source     text NOT NULL,
    applied_by text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    CHECK ((org_id = '') = (level = 'system')),
    CHECK ((subject = '') = (level IN ('system', 'org'))),
    PRIMARY KEY (org_id, level, subject, version)
);

CREATE VIEW policies_in_force AS
SELECT p.org_id, p.level, p.subject, p.version, p.applied_by, p.applied_at FROM policies p
WHERE octet_length(p.source) > 0
  AND NOT EXISTS (SELECT FROM policies n WHERE (n.org_id, n.level, n.subject, n.version) = (p.org_id, p.level, p.subject, p.version + 1));

-- +goose StatementBegin
CREATE FUNCTION advance_policy_epochs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE orgs SET policy_epoch = policy_epoch + 1 WHERE NEW.org_id IN ('', id);
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER epoch AFTER INSERT ON policies FOR EACH ROW EXECUTE FUNCTION advance_policy_epochs();
-- A replica masks the values that it knew at an epoch.
CREATE TRIGGER new_epoch AFTER INSERT ON secrets FOR EACH ROW EXECUTE FUNCTION advance_policy_epoch();

-- The actions in a rule's sliding window. Each has a number, so that a window is judged by one row.
CREATE TABLE rate_hits (
    org_id     text NOT NULL,
    counter    text NOT NULL,
    number     bigint NOT NULL,
    -- Keeps an action that two replicas were asked about from counting twice.
    id         text NOT NULL,
    at         timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, counter, number),
    UNIQUE (org_id, id, counter)
);
CREATE INDEX ON rate_hits (expires_at);

CREATE TABLE approvals (
    id            text PRIMARY KEY,
    org_id        text NOT NULL,
    project       text NOT NULL,
    sandbox_id    text NOT NULL,
    -- The credential that asked, or the sandbox. Owners are the accounts behind it.
    actor_kind    text NOT NULL,
    actor_id      text NOT NULL,
    owners        text[] NOT NULL,
    action        text NOT NULL,
    -- Of all that will happen, under the pepper.
    digest        bytea NOT NULL,
    -- What an approval for a time covers in the sandbox.
    covers        text NOT NULL,
    summary       text NOT NULL,
    -- What the approver sees, sealed under the org's key. It is erased a day after the request has ended.
    shown         bytea,
    rule          text NOT NULL,
    reason        text NOT NULL,
    not_owner     boolean NOT NULL,
    state         text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'approved', 'rejected', 'timed_out')),
    created_at    timestamptz NOT NULL DEFAULT now(),
    expires_at    timestamptz NOT NULL,
    decided_at    timestamptz,
    decided_by    text NOT NULL DEFAULT '',
    note          text NOT NULL DEFAULT '',
    covers_until  timestamptz,
    -- The one call or held request that has taken its answer.
    used_by       text NOT NULL DEFAULT '',
    used_at       timestamptz,
    CHECK ((state = 'pending') = (decided_at IS NULL)),
    CHECK (used_by = '' OR state <> 'pending'),
    FOREIGN KEY (org_id, project) REFERENCES projects
);
CREATE INDEX ON approvals (org_id, project, created_at, id);
CREATE INDEX ON approvals (org_id, project, state, created_at, id);
CREATE INDEX ON approvals (org_id, digest, created_at);
CREATE INDEX ON approvals (org_id, sandbox_id, actor_id) WHERE state = 'pending';
CREATE INDEX ON approvals (org_id, sandbox_id, covers_until) WHERE covers_until IS NOT NULL;
CREATE INDEX ON approvals (expires_at) WHERE state = 'pending';
CREATE INDEX ON approvals (decided_at) WHERE shown IS NOT NULL;
CREATE INDEX ON approvals (decided_at);
