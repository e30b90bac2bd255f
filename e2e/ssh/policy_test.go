package ssh

import (
	"io"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestRulesOnCommandsHoldOverSSH(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	d.ok("touch forbidden-typed", "ssh", d.host, "touch forbidden; sh; rm forbidden forbidden-typed")
	shell := d.start("ssh", "-q", "-tt", d.host)
	shell.stdout.await(t, "$ ")

	d.apply(`name: words, action: [process.exec, process.stdin, terminal.open], when: 'command.contains("forbidden")', tier: blocked, reason: Not that.`,
		`name: by-ssh, action: ssh.connect, when: 'user == "root" || command.contains("remote")', tier: blocked`)
	d.ok("touch allowed-typed", "ssh", d.host, "touch allowed; sh")
	d.fails(d.run("", "ssh", d.host, "touch forbidden"), "policy_blocked", "Not that.")
	d.fails(d.run("", "hutch", "ssh", d.sb.ID, "--", "touch forbidden"), "policy_blocked")
	d.fails(d.run("touch forbidden", "ssh", d.host, "sh"), "policy_blocked")
	d.fails(d.run("", "ssh", d.host, "touch remote"), "by-ssh")
	Sh(t, d.sb, "echo remote")
	d.recorded("process.exec", "policy_blocked")

	// A shell that was open before is under the new policy, and outlasts a refusal.
	Must(io.WriteString(shell.stdin, "touch forbidden\r"))
	shell.stderr.await(t, "policy_blocked")
	Must(io.WriteString(shell.stdin, "exit 4\r"))
	Equal(t, "the shell's code", shell.wait().Code, 4)
	Equal(t, "what has run", Sh(t, d.sb, "ls"), "allowed\nallowed-typed")

	// The user is the one who logs in, whatever the ProxyCommand has said.
	d.fails(d.run("ls", "sftp", "-b", "-", "root@"+d.host), "by-ssh")
	unsaid := "ProxyCommand=" + d.command("hutch").Path + " ssh --stdio %h"
	d.fails(d.run("ls", "sftp", "-b", "-", "-o", unsaid, "root@"+d.host), "by-ssh")
	Equal(t, "another user", d.ok("", "ssh", "-o", unsaid, "4242@"+d.host, "id -u 2>/dev/null"), "4242\n")

	// A rule on commands that doesn't name SSH closes it.
	d.apply(`name: words, action: process.exec, when: 'command.contains("forbidden")', tier: blocked`)
	d.fails(d.run("", "ssh", d.host, "true"), "ssh.connect would be a way round")
}

func TestRulesOnPathsAndPortsHoldOverSSH(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	d.serve()
	d.write("new", "new")
	batch := func(script string) result { return d.run(script, "sftp", "-b", "-", d.host) }
	Sh(t, d.sb, "mkdir /tmp/kept /tmp/free; echo old | tee /tmp/kept/file /tmp/free/file")
	d.apply(`name: kept, action: [files.read, files.write, files.remove, files.list], when: 'path.startsWith("/tmp/kept")', tier: blocked`,
		`name: digest, action: port.forward, when: port == 7002, tier: blocked`)
	for _, step := range [][2]string{{"get ", "/file got"}, {"put new ", "/file"}, {"chmod 600 ", "/file"}, {"mkdir ", "/dir"}, {"ls ", ""}, {"rm ", "/file"}} {
		d.fails(batch("cd /tmp/free\n"+step[0]+"../kept"+step[1]), "policy_blocked")
		Equal(t, step[0]+"where it is allowed", batch("cd /tmp/kept\n"+step[0]+"../free"+step[1]).Code, 0)
	}
	d.fails(batch("rename /tmp/free/dir /tmp/kept/dir"), "policy_blocked")
	Equal(t, "a rename that is allowed", batch("rename /tmp/free/dir /tmp/free/moved").Code, 0)
	d.fails(d.run("", "scp", "new", d.host+":/tmp/kept/"), "policy_blocked", "Permission denied")
	d.fails(d.run("", "scp", d.host+":/tmp/kept/file", "leaked"), "policy_blocked", "Permission denied")
	Contains(t, d.read("leaked"), "no such file")
	Equal(t, "what is kept", Sh(t, d.sb, "cd /tmp/kept; stat -c '%n %a' *; cat file"), "file 644\nold")
	d.recorded("files.read", "policy_blocked")

	d.fails(d.run("", "ssh", "-W", "localhost:7002", d.host), "administratively prohibited", "policy_blocked")
	Refused(t, Err(d.sb.Dial(t.Context(), digest)), "policy_blocked")
	Equal(t, "a port that is allowed", d.ok("ping", "ssh", "-W", "localhost:7001", d.host), "ping")
	d.recorded("port.forward", "policy_blocked")
}

func TestApprovalsAreWaitedFor(t *testing.T) {
	OnOneRuntime(t)
	d, ctx := newDesk(t), t.Context()
	d.serve()
	d.write("file", "to be approved")
	d.apply(`name: ask, action: [process.exec, files.write, port.forward], tier: approval_required`, `name: ssh, action: ssh.connect, tier: autonomous`)
	pending := func(r *running, shown string) (id string) {
		t.Helper()
		r.stderr.await(t, "Waiting.")
		for a, err := range d.owner.Approvals(ctx, "pending", "") {
			id = Must(a, err).Id
		}
		Contains(t, Must(d.owner.Approval(ctx, id)).String(), shown)
		return id
	}
	r := d.start("ssh", d.host, "echo approved")
	Must(d.owner.Approve(ctx, pending(r, "echo approved"), 0))
	Equal(t, "an approved command", r.wait().Stdout, "approved\n")
	r = d.start("hutch", "ssh", d.sb.ID, "--", "echo rejected")
	Must(d.owner.Reject(ctx, pending(r, "echo rejected"), "No."))
	d.fails(r.wait(), "approval_rejected")

	r = d.start("scp", "file", d.host+":")
	id := pending(r, "to be approved")
	Refused(t, Err(d.sb.Files.ReadFile(ctx, "file")), "file_not_found")
	Must(d.owner.Approve(ctx, id, 0))
	Equal(t, "scp's code", r.wait().Code, 0)
	Equal(t, "an approved upload", d.remote("file"), "to be approved")

	r, addresses := d.forward("0:7001")
	conn := dial(t, addresses[0])
	Must(d.owner.Approve(ctx, pending(r, "7001"), 0))
	checkEchoes(t, conn)
}

func TestSSHHasOnlyItsCredentialsPermissions(t *testing.T) {
	OnOneRuntime(t)
	d := newDesk(t)
	d.write("file", "text")
	d.ok("", "scp", "file", d.host+":")
	_, key := d.newKey("files.read", "files.write")
	d.fails(d.with(key).run("", "ssh", d.host, "true"), "ssh.connect needs the permission process.exec")

	// Its maker may write, and reach the other sandbox.
	limited := d.with(Must(d.sb.Token(t.Context(), 0, "process.exec", "files.read")).Token)
	Equal(t, "a sandbox token's command", limited.ok("", "ssh", d.host, "cat file"), "text")
	limited.ok("", "scp", d.host+":file", "got")
	d.fails(limited.run("", "scp", "file", d.host+":"), "needs the permission files.write")
	Refused(t, Err(Client(t, dev.URL, limited.key).Sandbox(d.sb.ID).Dial(t.Context(), closed)), "port_closed")
	other := Create(t, d.agent, hutch.Options{}).ID
	d.fails(limited.run("", "ssh", other+".hutch", "true"), "sandbox_not_found")
	Refused(t, Err(Client(t, dev.URL, limited.key).Sandbox(other).Dial(t.Context(), closed)), "sandbox_not_found")
}
