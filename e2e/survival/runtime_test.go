package survival

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/migrations"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/doctor"
	"hutch.dev/hutch/nodefleet/firecracker"
	hutch "hutch.dev/hutch/sdk/go"
)

// devSays starts `hutch dev` with exactly these flags, and returns what it printed until it was ready or failed.
func devSays(t *testing.T, dir DataDir, env []string, flags ...string) (output string, started bool) {
	OK(t, os.RemoveAll(filepath.Join(string(dir), "dev.env")))
	p := Must(Start(testhost.Bin(), string(dir)+".log", env, append([]string{"dev", "--data-dir", string(dir), "--listen", "127.0.0.1:0", "--pool-size", "0"}, flags...)...))
	started = p.Await(dir.Ready) == nil
	OK(t, p.Stop())
	return p.Output(), started
}

func TestDevChoosesItsRuntimeAndSaysWhy(t *testing.T) {
	if testhost.Runtime() != box.Firecracker {
		OnOneRuntime(t)
	}
	dir := DataDir(filepath.Join(tempDir(t), "data"))
	out, _ := devSays(t, dir, nil)
	if _, err := firecracker.FindPrograms(t.Context()); err == nil && firecracker.CheckKVM() == nil && firecracker.Tier(os.DirFS("/")) == "hardware-kvm" {
		Contains(t, out, "the firecracker runtime, of the tier hardware-kvm", "virtual machine")

		// All is in place, and no machine starts.
		broken := t.TempDir()
		OK(t, os.WriteFile(broken+"/jailer", []byte("#!/bin/sh\n[ $1 != --version ] || exec "+Must(exec.LookPath("jailer"))+" $1\necho broken; exit 1"), 0o755))
		out, _ = devSays(t, dir, []string{"PATH=" + broken + ":" + os.Getenv("PATH")})
		Contains(t, out, "can't run a sandbox", "broken")
	}
	Contains(t, out, "the kernel runtime, of the tier kernel", "share this host's kernel", "Firecracker was not chosen: ", "hutch doctor")

	for flags, want := range map[string]string{
		"--runtime kernel --tier gvisor": "can't declare gvisor", "--runtime runc": "kernel, gvisor, firecracker", "--tier top": "hardware-kvm",
	} {
		out, started := devSays(t, dir, nil, strings.Fields(flags)...)
		Equal(t, flags+" started", started, false)
		Contains(t, out, want)
	}
}

func TestASandboxKeepsItsRuntime(t *testing.T) {
	Long(t)
	parallel(t)
	d := newDev(t)
	d.start()
	sb := Must(d.client.Create(t.Context(), hutch.Options{}))
	Sh(t, sb, "echo kept >note")
	OK(t, d.Stop())

	other := box.Kernel
	if testhost.Runtime() == box.Kernel {
		other = box.GVisor
	}
	out, started := devSays(t, d.DataDir, nil, "--runtime", other)
	Equal(t, "another runtime started", started, false)
	Contains(t, out, "has sandboxes of the "+testhost.Runtime()+" runtime", "--runtime "+testhost.Runtime())
	out, _ = devSays(t, d.DataDir, nil)
	Contains(t, out, "use the "+testhost.Runtime()+" runtime", "keep their runtime")

	d.start()
	Equal(t, "files", Sh(t, sb, "cat note"), "kept")
	OK(t, sb.Terminate(t.Context()))
	// Its pool is left running, for the other runtime to clear away.
	Eventually(t, "only the pool is left", func() bool { return d.boxes() == 2 })
	d.Kill()
	_, started = devSays(t, d.DataDir, nil, "--runtime", other)
	Equal(t, "once it is gone, another runtime started", started, true)
	Equal(t, "boxes", d.boxes(), 0)
}

func TestAHardwareNodeRefusesKSM(t *testing.T) {
	if !testhost.InLab() || testhost.Runtime() != box.Firecracker {
		t.Skip("This turns KSM on, so only the lab of `./task test:kvm` runs it.")
	}
	dir := DataDir(filepath.Join(tempDir(t), "data"))
	for _, run := range []string{"1", "0"} {
		OK(t, os.WriteFile("/sys/kernel/mm/ksm/run", []byte(run), 0))
		out, started := devSays(t, dir, nil, "--runtime", "firecracker")
		Equal(t, "started, and named KSM", []bool{started, strings.Contains(out, "KSM is on")}, []bool{run == "0", run == "1"})
		Equal(t, "the doctor passes", exec.Command(filepath.Join(testhost.Bin(), "hutch"), "doctor", "--runtime", "firecracker", "--data-dir", string(dir)).Run() == nil, started)
	}
}

func TestTheDoctorAgreesThatThisHostWorks(t *testing.T) {
	run := func(env []string, args ...string) (string, error) {
		cmd := exec.Command(filepath.Join(testhost.Bin(), "hutch"), append([]string{"doctor", "--data-dir", "/var/tmp/none"}, args...)...)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	var report doctor.Report
	OK(t, json.Unmarshal([]byte(Must(run(nil, "--json", "--runtime", testhost.Runtime()))), &report))
	var checks []string
	for _, f := range report.Findings {
		checks = append(checks, f.Check)
		Equal(t, f.Check+" has a fix", f.Fix != "", f.Verdict != doctor.OK)
	}
	Contains(t, strings.Join(checks, ","), "kvm", "firecracker", "runsc", "cgroups", "landlock", "nftables", "reflink", "free disk", "ksm", "swap", "cpu mitigations")

	out, err := run([]string{"PATH=/nowhere"}, "--runtime", "firecracker")
	Equal(t, "failed", err != nil, true)
	Contains(t, out, "failed   firecracker", "Fix: put firecracker and jailer", "can't run the firecracker runtime")
}

func TestTheFirstSchemasDataIsMigrated(t *testing.T) {
	OnOneRuntime(t)
	database := Must(postgres.Start(t.Context(), filepath.Join(tempDir(t), "postgres")))
	defer func() { OK(t, database.Stop()) }()
	pool := Must(pgxpool.New(t.Context(), database.URL))
	defer pool.Close()
	OK(t, migrations.ApplyUpTo(t.Context(), pool, 1))
	const sandbox = `INSERT INTO sandboxes (id, org_id, project, created_by, node, state, template, template_digest, runtime, tier,
		vcpu, memory_mib, disk_mib, metadata, request_digest, expires_at)
		VALUES ($1, 'o', 'default', 'c', 'n', 'running', 'base', 'd', 'kernel', 'kernel', 1, 64, 64, '{"a": "b"}', '', now())`
	Must(pool.Exec(t.Context(), `INSERT INTO orgs (id, name) VALUES ('o', 'Org'); INSERT INTO projects VALUES ('o', 'default');
		INSERT INTO accounts (id, email, operator) VALUES ('a', '', true); INSERT INTO nodes VALUES ('n', 'host:1');
		INSERT INTO credentials (id, org_id, project, kind, account_id, name, prefix, digest) VALUES ('c', 'o', 'default', 'token', 'a', '', '', '')`))
	Must(pool.Exec(t.Context(), sandbox, "before"))
	OK(t, migrations.Apply(t.Context(), pool))
	Must(pool.Exec(t.Context(), sandbox, "from a replica that is not upgraded yet"))

	var got []string
	OK(t, pool.QueryRow(t.Context(), `SELECT array_agg(concat_ws('|', s.metadata, s.capabilities, o.min_tier, o.template_min_tiers, n.labels, n.org_id))
		FROM sandboxes s, orgs o, nodes n`).Scan(&got))
	Equal(t, "rows", got, []string{`{"a": "b"}|{linux}||{}|{}`, `{"a": "b"}|{linux}||{}|{}`})

	// They keep the timeout that they were created with. An older replica can't end one that pauses instead.
	const expire = "UPDATE sandboxes SET state = 'terminating', end_reason = 'timeout' WHERE on_timeout = $1"
	Must(pool.Exec(t.Context(), "UPDATE sandboxes SET on_timeout = 'pause' WHERE id <> 'before'"))
	Equal(t, "ended", Must(pool.Exec(t.Context(), expire, "terminate")).RowsAffected(), 1)
	Contains(t, fmt.Sprint(Err(pool.Exec(t.Context(), expire, "pause"))), "check constraint")
}

func TestAClaimFromBeforeThereWereRuntimesIsTheKernels(t *testing.T) {
	OnOneRuntime(t)
	d := newDev(t)
	d.start()
	sb := Must(d.client.Create(t.Context(), hutch.Options{}))
	Sh(t, sb, "sleep 1000 &")
	d.Kill()
	path := Must(filepath.Glob(filepath.Join(string(d.DataDir), "node/boxes/*/claim.json")))[0]
	claim := string(Must(os.ReadFile(path)))
	Contains(t, claim, `"version":1,`, `"runtime":"kernel",`)
	OK(t, os.WriteFile(path, []byte(strings.Replace(claim, `"runtime":"kernel",`, "", 1)), 0o600))
	d.start()
	Equal(t, "processes", Sh(t, sb, "pgrep -c sleep"), "1")
}
