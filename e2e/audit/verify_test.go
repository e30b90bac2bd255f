package audit

import (
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hutch.dev/hutch/e2e/audit/independent"
	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAnExportIsVerifiedOffline(t *testing.T) {
	o := newOrg(t)
	Refused(t, Err(o.agent.Sandbox(strings.Repeat("a", 26)).Exec(t.Context(), hutch.Shell("echo é😀 \u2028"))), "sandbox_not_found")
	early := o.hutch(0, "audit", "export")
	kept, key := save(t, o.hutch(0, "audit", "checkpoint")), strings.TrimSpace(o.hutch(0, "audit", "key"))
	export := o.hutch(0, "audit", "export")
	public := Must(hex.DecodeString(key))
	OK(t, independent.Verify(export, public))

	Contains(t, run(t, 0, nil, export, "audit", "verify", "-"), "Records 1 to", "intact", "Not proven: whose key", "Not proven: that no newer")
	windows := "\uFEFF" + strings.ReplaceAll(export, "\n", "\r\n")
	for _, text := range []string{windows, Must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(windows))} {
		out := run(t, 0, nil, "", "audit", "verify", save(t, text), "--checkpoint", kept, "--key", strings.ToUpper(key))
		Equal(t, "that all is proven", strings.Contains(out, "match the kept checkpoint") && !strings.Contains(out, "Not proven"), true)
	}
	lines := slices.Collect(strings.Lines(export))
	for want, changed := range map[string][]string{
		"record 3 was modified":  slices.Concat(lines[:2], []string{strings.Replace(lines[2], `"at":"2`, `"at":"1`, 1)}, lines[3:]),
		"record 3 is missing":    slices.Concat(lines[:2], lines[3:]),
		"record 3 was reordered": slices.Concat(lines[:2], lines[3:4], lines[2:3], lines[4:]),
		"record 1 is missing":    lines[2:],
	} {
		Contains(t, run(t, 1, nil, strings.Join(changed, ""), "audit", "verify", "-"), want)
		Equal(t, "that the independent verifier agrees: "+want, independent.Verify(strings.Join(changed, ""), public) != nil, true)
	}
	Equal(t, "that it checks signatures", independent.Verify(export, make([]byte, 32)) != nil, true)
	run(t, 0, nil, early, "audit", "verify", "-")
	Contains(t, run(t, 1, nil, early, "audit", "verify", "-", "--checkpoint", kept), "truncated")
	Contains(t, run(t, 1, nil, strings.Join(lines[:len(lines)-1], ""), "audit", "verify", "-", "--key", key), "no checkpoint signs them")
	Contains(t, run(t, 0, nil, strings.Join(lines[:2], ""), "audit", "verify", "-", "--partial"), "Not proven: records 1 to 2")
	Contains(t, run(t, 1, nil, export, "audit", "verify", "-", "--key", strings.Repeat("0", 64)), "signed by the key "+key)
	Contains(t, run(t, 1, nil, export, "audit", "verify", "-", "--key", ""), "not a public key")
	Contains(t, run(t, 0, nil, o.hutch(0, "audit", "export", "--after", "4"), "audit", "verify", "-", "--partial"), "Records 5 to")
}

func TestAChangeInTheDatabaseIsFoundOnline(t *testing.T) {
	o := newOrg(t)
	kept := Must(o.person.AuditCheckpoint(t.Context())).Line
	inConsole := func() string {
		return Page(o.browser.PostForm(dev.URL+"/audit/verify", url.Values{"checkpoint": {kept}}))
	}
	Contains(t, o.hutch(0, "audit", "verify", "--checkpoint", save(t, kept)), "intact", "match the kept checkpoint")
	Contains(t, inConsole(), "intact and signed")

	o.meddle(`UPDATE audit_chain SET line = line || 'x' WHERE org_id = $1 AND seq = 2`)
	Contains(t, o.hutch(1, "audit", "verify"), "record 2 was modified")
	Contains(t, inConsole(), "ecord 2 was modified")
	Refused(t, Err(o.person.VerifyAudit(t.Context(), "")), "audit_broken")

	o.meddle(`UPDATE audit_chain SET line = rtrim(line, 'x') WHERE org_id = $1`)
	Must(o.person.VerifyAudit(t.Context(), kept))
	o.meddle(`UPDATE audit_heads SET first_seq = 2 WHERE org_id = $1`)
	Contains(t, o.hutch(1, "audit", "verify"), "changed in the database")
	Refused(t, Err(o.person.AuditCheckpoint(t.Context())), "audit_broken")

	// Once the head is restored, what was queued meanwhile follows.
	o.meddle(`UPDATE audit_heads SET first_seq = 1 WHERE org_id = $1`)
	Must(o.person.VerifyAudit(t.Context(), kept))
	Equal(t, "refused checkpoints on record", len(o.search(hutch.AuditFilter{Action: "audit.get_checkpoint", Outcome: "audit_broken"})), 1)
}

func TestTheServerConnectsAsTheRestrictedRole(t *testing.T) {
	conn := Must(dev.Database(t.Context()))
	defer conn.Close(t.Context())
	Eventually(t, "the owner's connections have gone", func() bool {
		var roles string
		OK(t, conn.QueryRow(t.Context(), `SELECT string_agg(DISTINCT usename, ' ') FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`).Scan(&roles))
		return roles == "hutch_app"
	})
}

func TestRetentionIsSetAndWarnedOf(t *testing.T) {
	o := newOrg(t)
	Equal(t, "the default", strings.HasPrefix(o.hutch(0, "audit", "retention"), "Records are kept for 90 days."), true)
	Refused(t, Err(o.person.SetAuditRetention(t.Context(), 6)), "invalid_argument")
	Refused(t, Err(o.person.SetAuditRetention(t.Context(), 3651)), "limit_exceeded")
	Refused(t, Err(o.agent.SetAuditRetention(t.Context(), 7)), "permission_denied")
	Contains(t, o.hutch(0, "audit", "retention", "7"), "kept for 7 days", "will be pruned at")
	Contains(t, o.hutch(0, "audit", "ls", "--actor", "system"), "audit.retention_warning", "will be pruned at")
	Contains(t, Page(o.browser.Get(dev.URL+"/audit")), "will be pruned")
	Equal(t, "a warning once it is longer", strings.Contains(Page(o.browser.PostForm(dev.URL+"/audit/retention", url.Values{"days": {"30"}})), "will be pruned"), false)
	Equal(t, "days", Must(o.person.AuditStatus(t.Context())).RetentionDays, 30)
}
