# A Debian VM for Hutch on macOS. Untested: nobody has run this file yet. docs/install.md has the steps.
minimumLimaVersion: 1.1.0
base: template://_images/debian-13

cpus: 4
memory: 8GiB
disk: 60GiB
containerd: { system: false, user: false }

# Read-only: the clone is copied to the VM's own disk, and built there.
mounts:
  - location: "~"

provision:
  - mode: system
    script: |
      #!/bin/sh
      set -eu
      # Debian's Go fetches the newer one that go.mod asks for.
      command -v go >/dev/null || { apt-get update && apt-get install -y git golang-go python3-venv; }
