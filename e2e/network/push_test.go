package network

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

const pushRules = `- name: main-asks
  action: git.push
  hosts: [github.com]
  when: refs.exists(r, !r.name.startsWith("refs/heads/agent/"))
  tier: approval_required
- {name: no-tags, action: git.push, hosts: [github.com], when: 'refs.exists(r, r.name.startsWith("refs/tags/"))', tier: blocked, reason: People make releases.}
`

// repository makes an empty one at the stand-in for github.com, and returns a function that lists its refs.
func repository(t *testing.T, name string) func() string {
	git := func(args ...string) string {
		return strings.TrimSpace(string(Must(exec.CommandContext(t.Context(), "git", append([]string{"--git-dir", filepath.Join(outside.Dir, name)}, args...)...).Output())))
	}
	OK(t, exec.CommandContext(t.Context(), "git", "init", "-q", "--bare", filepath.Join(outside.Dir, name)).Run())
	git("config", "http.receivepack", "true")
	git("config", "receive.advertisePushOptions", "true")
	git("config", "receive.unpackLimit", "1")
	return func() string { return git("for-each-ref", "--format=%(refname) %(objectname)") }
}

const (
	gitInit = "set -e; git init -q app; cd app; git config user.name a; git config user.email a@example.com; git config core.compression 0; git config core.bigFileThreshold 1m; "
	commit  = "git add -A; git commit -q --allow-empty -m work; git rev-parse HEAD"
)

func TestAPushToMainWaitsForOneApproval(t *testing.T) {
	Long(t)
	token, name := unique("token-"), "acme/"+unique("r")+".git"
	sb := underPolicy(t, pushRules, hutch.Inline("KEY", token, hutch.Hosts("github.com")))
	refs := repository(t, name)
	first := Sh(t, sb.Sandbox, gitInit+"git remote add origin https://git:$KEY@github.com/private/"+name+"; "+commit+"; git push -q origin HEAD:refs/heads/agent/work")
	Equal(t, "approvals for an agent's branch", len(sb.approvals("")), 0)

	second := Sh(t, sb.Sandbox, "cd app; head -c 50M /dev/urandom >large; "+commit)
	output := sb.start("cd app; git push -o ci.skip origin HEAD:refs/heads/main")
	id, details := sb.pending()
	Contains(t, details, "Repository: https://github.com/private/"+name+"\n", "Ref updates: create refs/heads/main at "+second+"\n", "Push options: ci.skip\n")
	Equal(t, "refs meanwhile", refs(), "refs/heads/agent/work "+first)
	sb.approve(id)
	Contains(t, output(), "[new branch]")
	Equal(t, "refs", refs(), "refs/heads/agent/work "+first+"\nrefs/heads/main "+second)
	Equal(t, "approvals", len(sb.approvals("")), 1)

	output = sb.start("cd app; git push origin :main")
	id, details = sb.pending()
	Contains(t, details, "delete refs/heads/main, which is at "+second)
	Must(dev.Admin.Reject(t.Context(), id, "we need that"))
	Contains(t, output(), "[remote rejected] main", "we need that")
	Contains(t, sb.start("cd app; head -c 3M /dev/urandom >large; "+commit+"; git push origin HEAD:refs/tags/v1")(), "[remote rejected] HEAD -> v1", "People make releases.")
	Equal(t, "refs at last", refs(), "refs/heads/agent/work "+first+"\nrefs/heads/main "+second)
}

func TestOneApprovalCoversAllOfAPush(t *testing.T) {
	name := "acme/" + unique("asks-late") + ".git"
	sb := underPolicy(t, pushRules+"- {name: all, action: egress.http, hosts: [github.com], tier: approval_required}")
	refs := repository(t, name)
	head := Sh(t, sb.Sandbox, gitInit+commit)
	output := sb.start("cd app; git push https://me:password@github.com/" + name + " HEAD:refs/heads/main")
	id, _ := sb.pending()
	sb.approve(id)
	Contains(t, output(), "[new branch]")
	Equal(t, "refs", refs(), "refs/heads/main "+head)
	Equal(t, "times that it was sent", len(outside.Seen("POST github.com/"+name)), 2)
	Equal(t, "approvals", len(sb.approvals("")), 1)
}

func TestAPushThatCannotBeReadIsRefused(t *testing.T) {
	Long(t)
	sb := underPolicy(t, pushRules)
	post := func(host, path, body string) string {
		return Sh(t, sb.Sandbox, `curl -s --path-as-is -d '`+body+`' 'https://`+host+path+`'`)
	}
	for _, path := range []string{"/r/git-receive-pack/", "/r/GIT-RECEIVE-PACK", "/r%2Fgit-receive-pack", "/r/git-receive-pack;x", "/r/git-receive-pack?x", "/r/git%252Dreceive-pack"} {
		Contains(t, post("github.com", path, "0000"), "it looks like a git push")
	}
	Contains(t, post("github.com", "/r/x/../git%2Dreceive-pack", "junk"), "pkt-line")
	Equal(t, "a probe", post("github.com", "/r/git-receive-pack", "0000"), "POST github.com/r/git-receive-pack")
	Equal(t, "a host without a rule", post("api.test", "/r/git-receive-pack", "junk"), "POST api.test/r/git-receive-pack")
}
