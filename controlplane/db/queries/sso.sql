-- name: GetProvider :one
SELECT v.* FROM providers v JOIN orgs o ON o.id = v.org_id AND o.deleted_at IS NULL WHERE v.org_id = $1;

-- name: PutProvider :exec
INSERT INTO providers (org_id, issuer, client_id, sealed, groups_claim) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (org_id) DO UPDATE SET issuer = excluded.issuer, client_id = excluded.client_id, sealed = excluded.sealed, groups_claim = excluded.groups_claim;

-- name: DeleteProvider :exec
DELETE FROM providers WHERE org_id = $1;

-- name: SetProviderRequired :one
UPDATE providers SET required = $2 WHERE org_id = $1 RETURNING org_id;

-- name: ForgetOrgIdentities :exec
WITH ended AS (DELETE FROM sessions s WHERE s.org_id = @org_id::text)
DELETE FROM identities WHERE identities.org_id = @org_id::text;

-- name: ListGroupRoles :many
SELECT name, role FROM group_roles WHERE org_id = $1 ORDER BY position;

-- Everyone is asked about again, so that the new ones hold soon.
-- name: ClearGroupRoles :exec
WITH hurried AS (UPDATE identities i SET confirm_at = now() WHERE i.org_id = @org_id::text)
DELETE FROM group_roles WHERE group_roles.org_id = @org_id::text;

-- name: InsertGroupRole :exec
INSERT INTO group_roles (org_id, position, name, role) VALUES ($1, $2, $3, $4);

-- name: ListDomains :many
SELECT * FROM domains WHERE org_id = $1 ORDER BY name;

-- name: InsertDomain :exec
INSERT INTO domains (org_id, name, proof) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING;

-- name: FindDomainOwner :one
SELECT d.org_id, d.proof, (o.deleted_at IS NOT NULL)::boolean AS deleted
FROM domains d JOIN orgs o ON o.id = d.org_id WHERE d.name = $1 AND d.verified_at IS NOT NULL;

-- name: SetDomainVerified :exec
UPDATE domains SET verified_at = CASE WHEN @verified::boolean THEN coalesce(verified_at, now()) END WHERE org_id = @org_id AND name = @name AND proof = @proof;

-- name: DeleteDomain :one
DELETE FROM domains WHERE org_id = $1 AND name = $2 RETURNING name;

-- name: FindIdentity :one
SELECT sqlc.embed(i), a.email FROM identities i JOIN accounts a ON a.id = i.account_id WHERE i.realm = $1 AND i.issuer = $2 AND i.subject = $3;

-- name: PutIdentity :one
INSERT INTO identities AS i (id, realm, issuer, subject, account_id, domain, refresh_sealed, confirmed_until, confirm_at)
VALUES (@id, @realm, @issuer, @subject, @account_id, @domain, @refresh_sealed,
    now() + make_interval(secs => @holds_seconds::float8), now() + make_interval(secs => @again_seconds::float8))
ON CONFLICT (realm, issuer, subject) DO UPDATE SET domain = excluded.domain, refresh_sealed = coalesce(excluded.refresh_sealed, i.refresh_sealed),
    confirmed_until = excluded.confirmed_until, confirm_at = excluded.confirm_at
WHERE i.account_id = excluded.account_id
RETURNING id;

-- Of one person, or of all at a domain. Their sessions lose the provider's word for good; their tokens, until they sign in again.
-- name: LapseIdentities :exec
WITH lapsed AS (
    UPDATE identities i SET confirmed_until = 'epoch', refresh_sealed = NULL
    WHERE i.org_id = @org_id::text AND (i.id = @id::text OR i.domain = @domain::text) RETURNING i.id, i.account_id
), unvouched AS (
    DELETE FROM vouched_sessions v WHERE v.identity_id IN (SELECT id FROM lapsed)
)
DELETE FROM sessions s WHERE s.org_id = @org_id::text AND s.account_id IN (SELECT account_id FROM lapsed);

-- name: VouchForSession :one
INSERT INTO vouched_sessions (session_id, identity_id)
SELECT @session_id::text, i.id FROM identities i WHERE i.id = @identity_id AND i.confirmed_until > now()
ON CONFLICT (session_id, identity_id) DO UPDATE SET identity_id = excluded.identity_id RETURNING identity_id;

-- name: IsConfirmed :one
SELECT (confirmed_until(@org_id::text, @account_id::text, nullif(@session_id::text, '')) > now())::boolean;

-- name: ListDueIdentities :many
SELECT id, realm FROM identities WHERE refresh_sealed IS NOT NULL AND confirm_at <= now() ORDER BY confirm_at LIMIT 200;

-- name: ClaimIdentity :one
UPDATE identities SET confirm_at = now() + make_interval(secs => @again_seconds::float8)
WHERE id = @id AND refresh_sealed IS NOT NULL AND confirm_at <= now() RETURNING *;

-- Finds nothing if the person has signed in, or lapsed, meanwhile.
-- name: SwapRefreshToken :one
UPDATE identities SET refresh_sealed = @new WHERE id = @id AND refresh_sealed = @old RETURNING id;

-- name: ListAccountIdentities :many
SELECT i.id, i.issuer, i.created_at, coalesce(o.name, '')::text AS org_name
FROM identities i LEFT JOIN orgs o ON o.id = i.org_id WHERE i.account_id = $1 ORDER BY i.created_at;

-- name: UnlinkIdentity :one
DELETE FROM identities WHERE id = $1 AND account_id = $2 AND realm = '' RETURNING issuer;

-- Owners who can't get in don't count.
-- name: GetStanding :one
SELECT coalesce((SELECT m.role FROM memberships m WHERE m.org_id = @org_id AND m.account_id = @account_id), '')::text AS role,
    coalesce((SELECT v.role FROM invitations v WHERE v.org_id = @org_id AND v.email = @email AND v.expires_at > now()), '')::text AS invited_as,
    coalesce((SELECT v.invited_by FROM invitations v WHERE v.org_id = @org_id AND v.email = @email), '')::text AS invited_by,
    (SELECT count(*) FROM memberships m WHERE m.org_id = @org_id) AS members,
    EXISTS (SELECT FROM installation n WHERE n.org_id = @org_id AND n.operator_id = @account_id) AS operator,
    EXISTS (
        SELECT FROM memberships m JOIN identities i ON i.org_id = m.org_id AND i.account_id = m.account_id
        WHERE m.org_id = @org_id AND m.role = 'owner' AND m.account_id <> @account_id AND i.confirmed_until > now()
    ) AS other_owner;

-- name: PutProvidedMember :exec
WITH accepted AS (DELETE FROM invitations i WHERE i.org_id = @org_id AND i.email = @email)
INSERT INTO memberships (org_id, account_id, role) VALUES (@org_id, @account_id, @role)
ON CONFLICT (org_id, account_id) DO UPDATE SET role = excluded.role;
