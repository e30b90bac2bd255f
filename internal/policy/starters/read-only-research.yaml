# An agent that reads the web and works in its sandbox, and changes nothing outside it.
# A host's requests can be judged only if it is named, so add yours to the list.
version: 1
rules:
  - name: only-reads
    action: egress.http
    hosts: &sources ["*.wikipedia.org", arxiv.org, "*.arxiv.org", github.com, api.github.com, raw.githubusercontent.com, pypi.org, files.pythonhosted.org]
    when: '!(method in ["GET", "HEAD"]) && !(host == "github.com" && method == "POST" && path.endsWith("/git-upload-pack"))'
    tier: blocked
    reason: This agent only reads.
  - name: no-pushes
    action: git.push
    hosts: *sources
    tier: blocked
    reason: This agent only reads.
  - name: other-hosts
    action: egress.connect
    when: >-
      !(host.endsWith(".wikipedia.org") || host.endsWith(".arxiv.org") ||
      host in ["arxiv.org", "github.com", "api.github.com", "raw.githubusercontent.com", "pypi.org", "files.pythonhosted.org"])
    tier: approval_required
    reason: Requests to this host are not read, so they could change something there.
  - name: nothing-lasting
    action: [workspace.push, workspace.delete, volume.delete, template.publish, template.tag, template.delete, preview.share, secret.put, secret.delete]
    when: actor.type == "agent"
    tier: blocked
    reason: This agent changes nothing outside its sandbox.
