package harness

// Records stands for a table in SQL: every record, sealed or still queued. Its seq orders an org's records.
const Records = `(SELECT org_id, seq, request_id, action, sandbox_id, CASE kind WHEN 'outcome' THEN outcome ELSE kind END AS outcome,
		replace(line, '\u0000', '\ufffd')::json->'details' AS details FROM audit_chain
	UNION ALL SELECT org_id, seq + (1::bigint << 62), request_id, action, sandbox_id, outcome, details FROM records) records`
