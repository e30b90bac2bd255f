package faults

import . "hutch.dev/hutch/e2e/harness"

// rule is something that holds of the database. Find returns what breaks it, and damage is a statement that does.
type rule struct{ broken, find, damage string }

const oneWindow = ` WHERE ctid = (SELECT ctid FROM usage_windows ORDER BY running_ms DESC LIMIT 1)`

// always hold at any moment.
var always = []rule{{
	"keys that have made too many sandboxes",
	`SELECT metadata->>'key' FROM sandboxes WHERE end_reason <> 'start_failed' GROUP BY 1 HAVING count(*) > max((metadata->>'count')::int)`,
	`UPDATE sandboxes SET metadata = '{"key": "k", "count": "1"}'`,
}, {
	"usage that overlaps",
	`SELECT format('%s from %s for %s ms, and from %s', sandbox_id, started_at, running_ms, next) FROM (
		SELECT *, lead(started_at) OVER (PARTITION BY sandbox_id ORDER BY started_at) AS next FROM usage_windows WHERE running_ms > 0) w
	WHERE started_at + (running_ms - 2) * interval '1 ms' > next`,
	`UPDATE usage_windows SET sandbox_id = 'one'`,
}, {
	// A node has five seconds to stop one.
	"usage outside its sandbox's life",
	`SELECT format('%s from %s to %s', id, w.started_at, w.ended_at) FROM usage_windows w JOIN sandboxes s ON s.id = w.sandbox_id
	WHERE running_ms > 0 AND (w.started_at < (metadata->>'sent')::timestamptz - interval '2 ms' OR w.ended_at > coalesce(ending_at + interval '5002 ms', clock_timestamp()))`,
	`UPDATE usage_windows SET ended_at = ended_at + interval '1 day'` + oneWindow,
}, {
	// A node's clock is placed by its report, which takes time to arrive.
	"usage while its sandbox was lost",
	`SELECT format('%s from %s to %s is billed %s ms, and was lost from %s to %s', w.sandbox_id, started_at, w.ended_at, running_ms, since, until)
	FROM usage_windows w JOIN (
		SELECT sandbox_id, (details->>'since')::timestamptz AS since FROM ` + Records + ` WHERE action = 'sandbox.lost') l USING (sandbox_id),
	LATERAL (SELECT min(coalesce(o.ended_at, now())) AS until FROM outages o WHERE o.began_at = since) o
	WHERE started_at < since AND w.ended_at > since AND until IS NOT NULL
		AND (running_ms - 1000) * interval '1 ms' > w.ended_at - started_at - (least(w.ended_at, until) - since)`,
	`INSERT INTO outages VALUES ('one', '2100-01-01Z', '2100-01-02Z');
	UPDATE usage_windows SET started_at = '2099-12-31 23:59Z', ended_at = '2100-01-01 00:01Z', running_ms = 120000` + oneWindow + `;
	INSERT INTO records (org_id, project, request_id, at, actor_kind, actor_id, action, sandbox_id, outcome, details)
	SELECT org_id, project, 'r', now(), 'system', '', 'sandbox.lost', sandbox_id, 'event', '{"since": "2100-01-01T00:00:00Z"}' FROM usage_windows` + oneWindow,
}, {
	"days that are not the sum of their usage",
	`SELECT format('%s, %s: %s, and %s', org_id, meter, d, r) FROM (SELECT org_id, meter, sum(quantity) AS quantity, sum(cost) AS cost FROM usage_days GROUP BY 1, 2) d
	FULL JOIN (SELECT org_id, meter, sum(quantity) AS quantity, sum(cost) AS cost FROM usage_records GROUP BY 1, 2) r USING (org_id, meter)
	WHERE (coalesce(d.quantity, 0), coalesce(d.cost, 0)) <> (coalesce(r.quantity, 0), coalesce(r.cost, 0))`,
	`UPDATE usage_days SET cost = cost * 2`,
}, {
	"orgs that are charged other than they have used",
	`SELECT format('%s: used %s, in all %s, charged %s', org_id, used, billable, charged) FROM usage_totals t,
		LATERAL (SELECT coalesce(sum(cost), 0) AS used FROM usage_days d WHERE d.org_id = t.org_id) d,
		LATERAL (SELECT coalesce(sum(credited), 0) AS charged FROM billing_months m WHERE m.org_id = t.org_id) m
	WHERE billable <> used OR charged > used OR charged < used AND NOT fresh`,
	`UPDATE billing_months SET billable = billable * 2, credited = credited * 2`,
}, {
	"ledgers that don't add up",
	`SELECT format('%s: credit %s, ledger %s, of that usage %s, posted %s, credited %s', org_id, credit, total, used, posted, credited) FROM billing_accounts a,
		LATERAL (SELECT coalesce(sum(amount), 0) AS total, coalesce(-sum(amount) FILTER (WHERE kind = 'usage'), 0) AS used FROM ledger l WHERE l.org_id = a.org_id) l,
		LATERAL (SELECT coalesce(sum(posted), 0) AS posted, coalesce(sum(credited), 0) AS credited FROM billing_months m WHERE m.org_id = a.org_id) m
	WHERE used <> posted OR credit <> total - (credited - posted)`,
	`INSERT INTO ledger SELECT org_id, seq + 1000000, at, 'usage', -1, balance, '', '' FROM ledger LIMIT 1`,
}, {
	"grants that were made twice",
	`SELECT note FROM ledger WHERE kind = 'grant' GROUP BY note HAVING count(*) > 1`,
	`INSERT INTO ledger SELECT org_id, seq + 1000000, at, kind, amount, balance, '', note FROM ledger WHERE kind = 'grant' LIMIT 1`,
}}

// atTheEnd come to hold once every sandbox is terminated, all is deleted, and the store is collected.
var atTheEnd = []rule{{
	"rows that are left",
	`SELECT 'sandbox ' || id FROM sandboxes WHERE ended_at IS NULL
	UNION ALL SELECT format('%s snapshot %s', kind, id) FROM snapshots
	UNION ALL SELECT 'ticket ' || t::text FROM tickets_in_line t
	UNION ALL SELECT 'stale copy ' || t::text FROM stale_copies t
	UNION ALL SELECT 'checkpoint timer ' || t::text FROM checkpoint_timers t`,
	`INSERT INTO stale_copies SELECT node, id, 1 FROM sandboxes`,
}, {
	"orgs whose usage is not settled, or that have had none",
	`SELECT id FROM orgs o LEFT JOIN usage_totals t ON t.org_id = o.id WHERE EXISTS (SELECT FROM sandboxes s WHERE s.org_id = o.id) AND (fresh OR billable = 0) IS NOT FALSE`,
	`DELETE FROM usage_totals`,
}}
