-- Word from Stripe also shows that it is up.
-- name: Hear :exec
UPDATE billing_accounts SET heard = heard + 1, due_at = @now::timestamptz, retry_at = least(retry_at, @now::timestamptz)
WHERE org_id = coalesce((SELECT a.org_id FROM billing_accounts a WHERE a.customer = @customer AND a.customer <> ''), (SELECT p.org_id FROM payments p WHERE p.id = @payment));

-- name: AskForNews :exec
UPDATE billing_accounts SET heard = heard + 1, due_at = @now::timestamptz
WHERE org_id = @org_id AND customer <> '' AND heard = synced AND synced_at + interval '5 seconds' < @now::timestamptz;

-- Few at a time, so that news of a payment soon has its turn.
-- name: ListDue :many
SELECT org_id FROM billing_accounts WHERE due_at <= @now::timestamptz AND retry_at <= @now::timestamptz AND turn_until <= @now::timestamptz
ORDER BY heard = synced, due_at LIMIT 16;

-- name: ListAccounts :many
SELECT org_id FROM billing_accounts ORDER BY org_id;

-- name: TakeTurn :one
UPDATE billing_accounts SET turn = @turn, turn_until = @turn_until WHERE org_id = @org_id AND turn_until <= @now::timestamptz
    AND (NOT @only_due::boolean OR due_at <= @now::timestamptz AND retry_at <= @now::timestamptz)
RETURNING *;

-- name: ListPayments :many
SELECT * FROM payments WHERE org_id = $1;

-- name: SavePayment :exec
INSERT INTO payments (id, org_id, paid, refunded, disputed) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (id) DO UPDATE SET refunded = excluded.refunded, disputed = excluded.disputed;

-- name: SaveInvoice :exec
INSERT INTO invoices AS i (id, org_id, number, status, created_at, total, usage, due, url, pdf_url) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT (id) DO UPDATE SET status = excluded.status, due = excluded.due, url = excluded.url, pdf_url = excluded.pdf_url
WHERE i IS DISTINCT FROM excluded;

-- name: ListInvoices :many
SELECT * FROM invoices i WHERE i.org_id = @org_id AND (@before::text = '' OR (i.created_at, i.id) < (SELECT b.created_at, b.id FROM invoices b WHERE b.org_id = @org_id AND b.id = @before))
ORDER BY i.created_at DESC, i.id DESC LIMIT @most;

-- name: SaveFee :exec
INSERT INTO plan_fees (price, amount) VALUES ($1, $2) ON CONFLICT (price) DO UPDATE SET amount = excluded.amount;

-- name: ListFees :many
SELECT * FROM plan_fees;

-- name: InsertMeterEvent :one
INSERT INTO meter_events (id, org_id, subscription, meter, at, cents, created_at, tried_at) VALUES (@id, @org_id, @subscription, @meter, @at, @cents, @now, @now) RETURNING *;

-- name: GetPendingEvent :one
SELECT * FROM meter_events WHERE org_id = $1 AND state = 'pending';

-- name: SetMeterEvent :exec
UPDATE meter_events SET state = $2, tried_at = $3 WHERE id = $1;

-- name: ListMeterEvents :many
SELECT * FROM meter_events WHERE org_id = @org_id AND at >= @since AND at < @until AND state <> 'lost' ORDER BY at;

-- name: UnbillEvents :many
UPDATE meter_events SET state = 'unbilled' WHERE org_id = @org_id AND subscription = @subscription AND state = 'sent' AND at >= @since AND at < @until RETURNING cents;

-- name: UnbillEvent :exec
UPDATE meter_events SET state = 'unbilled' WHERE id = $1;

-- name: TakeSweep :one
UPDATE billing_sweep SET due_at = @next WHERE due_at <= @now::timestamptz RETURNING read_to;

-- name: FinishSweep :exec
UPDATE billing_sweep SET read_to = $1, due_at = $2;

-- One that stays the same is reported once.
-- name: SaveDifference :exec
INSERT INTO billing_differences AS d (org_id, kind, subject, hutch, stripe, found_at) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (org_id, kind, subject) DO UPDATE SET hutch = excluded.hutch, stripe = excluded.stripe,
    reported = d.reported AND (d.kind = 'stuck' OR d.hutch - d.stripe = excluded.hutch - excluded.stripe);

-- name: DeleteOtherDifferences :exec
DELETE FROM billing_differences WHERE org_id = @org_id AND kind || ' ' || subject <> ALL (@kept::text[]);

-- name: ListDifferences :many
SELECT * FROM billing_differences WHERE @org_id::text IN ('', org_id) ORDER BY found_at DESC, org_id, kind, subject LIMIT 1000;

-- name: TakeUnreportedDifferences :many
UPDATE billing_differences SET reported = true WHERE (org_id, kind, subject) IN (
    SELECT d.org_id, d.kind, d.subject FROM billing_differences d WHERE NOT d.reported FOR UPDATE SKIP LOCKED)
RETURNING *;

-- name: InsertSentEvent :exec
INSERT INTO meter_events (id, org_id, subscription, meter, at, cents, state, created_at, tried_at) VALUES (@id, @org_id, @subscription, @meter, @at, @cents, 'sent', @at, @at);
