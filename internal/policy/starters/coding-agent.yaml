# An agent that works freely in its sandbox, and asks before it changes what others rely on.
version: 1
rules:
  - name: pushes-outside-agent-branches
    action: git.push
    hosts: &forges [github.com, gitlab.com, bitbucket.org]
    when: refs.exists(r, !r.name.startsWith("refs/heads/agent/"))
    tier: approval_required
    reason: Only branches under agent/ are pushed without asking.
  - name: main-stays
    action: git.push
    hosts: *forges
    when: refs.exists(r, r.delete && r.name in ["refs/heads/main", "refs/heads/master"])
    tier: blocked
    reason: The main branch is never deleted.
  - name: changes-through-the-api
    action: egress.http
    hosts: [api.github.com]
    when: '!(method in ["GET", "HEAD"]) && !(method == "POST" && path.matches("^/repos/[^/]+/[^/]+/(pulls|issues|issues/[0-9]+/comments)$"))'
    tier: approval_required
    reason: Pull requests, issues and comments are made without asking. Other changes, and GraphQL, are not.
  - name: no-ssh-to-forges
    action: egress.connect
    hosts: [github.com, ssh.github.com, gitlab.com, altssh.gitlab.com, bitbucket.org, altssh.bitbucket.org]
    when: port == 22 || host.contains("ssh.")
    tier: blocked
    reason: A push over SSH can't be read. Use an https remote.
  - name: open-network
    action: network.update
    when: actor.type == "agent" && mode == "open"
    tier: approval_required
    reason: The sandbox could then reach any host.
  - name: lasting-deletions
    action: [volume.delete, workspace.delete, template.delete, secret.delete]
    when: actor.type == "agent"
    tier: approval_required
    reason: This can't be undone.
  - name: shared-previews
    action: preview.share
    tier: notify
