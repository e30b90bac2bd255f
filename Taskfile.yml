version: "3"

silent: true
run: once

vars:
  VENV: .tools/venv
  # What the KVM lab runs.
  LAB: .tools/lab
  # The linter has run vet.
  TEST: -vet=off -count 1 -timeout 20m -parallel 4 -p 1
  # As the binaries are built, so that nothing is compiled twice.
  PLAIN: env CGO_ENABLED=0 GOFLAGS=-trimpath
  # Watching the inner loops of compression and chunking would take minutes.
  RACE: >-
    -race -gcflags=all=-dwarf=false
    -gcflags=github.com/klauspost/compress/...=-race=false -gcflags=github.com/restic/chunker=-race=false
  # The tests' images have only the base template, and share a Debian root.
  SMALL_IMAGES: env HUTCH_IMAGE_TEMPLATES= HUTCH_IMAGE_ROOT=.tools/image-root.tar
  HELM: helm.sh/helm/v4/cmd/helm@v4.2.0=kubernetes-helm
  PYTHON_CODE: sdk/python e2e/python e2e/e2b examples/python infra/dist nodefleet/template/kernels
  SUITE: ./e2e ./e2e/network ./e2e/images ./e2e/lifecycle ./e2e/code ./e2e/preview ./e2e/usage ./e2e/suspension ./e2e/survival

tasks:
  default:
    cmds: [task --list]

  dev:
    desc: Install what is missing, build, and run Hutch here. Flags for `hutch dev` go after --
    cmds:
      - task: dev:prepare
      - bin/hutch dev {{.CLI_ARGS}}

  dev:prepare:
    cmds:
      - task: needs:host
      - task: build

  build:
    desc: Write bin/hutch and bin/hutch-guest
    cmds:
      - scripts/npm-files web/libraries.txt web/static/lib
      - echo "Building Hutch" >&2
      # Without cgo, as the agent must run in any image.
      - CGO_ENABLED=0 GOGC=400 go build -trimpath -o bin/ ./cmd/hutch ./cmd/hutch-guest

  dist:
    desc: Write every package and binary to dist/, with checksums and an SBOM
    deps: [needs:python]
    cmds:
      - scripts/apt-install npm=npm
      - PYTHON={{.VENV}}/bin/python scripts/dist dist

  images:
    desc: Write the images of a replica and a node to dist/. More programs for the node, such as firecracker and jailer, go after --
    deps: [build, needs:host, needs:gvisor, needs:python]
    cmds:
      - scripts/images bin dist .tools/bin/runsc {{.CLI_ARGS}}

  images:push:
    desc: Push the images in dist/ to the REGISTRY/PREFIX after --, and print their digests
    cmds:
      - "{{.PLAIN}} go run ./infra/images push {{.CLI_ARGS}} dist/hutch-*.oci.tar"

  vulncheck:
    desc: Run govulncheck against the database at HUTCH_VULN_DB. Other arguments for it go after --
    deps: [needs:govulncheck]
    cmds:
      - scripts/vulncheck {{.CLI_ARGS}}

  release:build:
    desc: Check for vulnerabilities, and write a whole release for HUTCH_REGISTRY to dist/, unsigned
    cmds:
      - task: vulncheck
        vars: {CLI_ARGS: --required}
      - task: dist
      - task: needs:host
      - task: needs:gvisor
      - task: needs:release
      - scripts/release-assemble dist

  release:publish:
    desc: Push the images and the chart in dist/ to HUTCH_REGISTRY, and sign it all with HUTCH_SIGNING_KEY
    deps: [needs:release]
    cmds:
      - scripts/release-publish dist

  release:verify:
    desc: Check the signatures of a release. Its DIR and the PUBLIC_KEY go after --
    deps: [needs:release]
    cmds:
      - scripts/release-verify {{.CLI_ARGS}}

  test:
    desc: Install what is missing, and run every check and test
    deps: [test:first, test:go, meanwhile]
    cmds:
      - echo "NOT TESTED above - data races. Run ./task test:race." >&2
      - echo "NOT TESTED above - the slowest tests, injected faults, upgrades, E2B's Python and oldest clients, previews in a browser over https, the browser template, and packages for other systems. Run ./task test:slow." >&2
      - echo "NOT TESTED above - the chart on an API server, the images under runc, signing, and the check for vulnerabilities. Run ./task test:chart test:release." >&2
      - echo "NOT TESTED above - on gVisor, all but its guards, commands and files. Run ./task test:gvisor." >&2
      - echo "NOT TESTED above, unless this host has Firecracker and hardware KVM - the firecracker runtime. Run ./task test:kvm." >&2

  # These take the time that the other tests spend waiting.
  meanwhile:
    internal: true
    deps: [build, needs:python]
    cmds:
      - task: needs:gvisor
      - task: needs:e2b
      - nice -n 19 task lint

  # This and test:go each use the time that the other spends waiting.
  test:first:
    internal: true
    cmds:
      - task: test:python
      - task: test:e2b
        vars: {CLI_ARGS: javascript-newest}

  test:go:
    desc: Run the Go tests, on real PostgreSQL and real sandboxes
    deps: [base, needs:s3, needs:gvisor, needs:testers]
    cmds:
      - "{{.PLAIN}} go test {{.TEST}} ./..."
      - "{{.PLAIN}} HUTCH_TEST_RUNTIME=gvisor go test {{.TEST}} -run '^Test(ResultsAreByteExact|FileCalls|Terminal|ASandboxCanDoWhatItDeclaresAndNoMore|SandboxesShareNothing)$' ./e2e"

  test:slow:
    desc: Run the tests that would take `./task test` past half an hour
    deps: [base, needs:s3, needs:testers]
    cmds:
      - "{{.PLAIN}} HUTCH_TEST_SLOW=1 go test {{.TEST}} -run \"^($(scripts/slow-tests))$\" ./e2e/..."
      - task: needs:e2b
      - "{{.PLAIN}} HUTCH_TEST_SLOW=1 go run ./e2e/world/run python3 e2e/e2b/run.py"
      - task: needs:browser
      - "{{.PLAIN}} HUTCH_TEST_SLOW=1 go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python/test_every_page.py"
      - task: test:previews
      - task: test:browser-template
      - task: test:dist
      - task: test:chart
      - task: test:release

  test:chart:
    desc: Install the chart on a real API server, and run its pods under runc. Flags for pytest go after --
    deps: [base, needs:python, needs:gvisor, needs:helm, needs:kubernetes, needs:testers]
    cmds:
      - scripts/apt-install runc=runc umoci=umoci iproute2=ip golang-github-containers-common
      - "{{.SMALL_IMAGES}} scripts/images bin .tools/images .tools/bin/runsc"
      - >-
        {{.PLAIN}} HUTCH_TEST_IMAGES=.tools/images go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs
        e2e/python/test_chart.py e2e/python/chart_on_a_cluster.py e2e/python/chart_under_runc.py {{.CLI_ARGS}}

  test:release:
    desc: Make a release for this machine, push it to a local registry, sign it and verify it. Flags for pytest go after --
    deps: [base, needs:python, needs:gvisor, needs:release, needs:govulncheck, needs:testers]
    cmds:
      - scripts/apt-install npm=npm shellcheck=shellcheck
      - scripts/go-tool github.com/rhysd/actionlint/cmd/actionlint@v1.7.12=actionlint
      - PYTHON={{.VENV}}/bin/python scripts/dist .tools/release native
      - "{{.SMALL_IMAGES}} HUTCH_REGISTRY=127.0.0.1:5000/hutch scripts/release-assemble .tools/release"
      - "{{.PLAIN}} {{.SMALL_IMAGES}} HUTCH_TEST_RELEASE=.tools/release go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python/release.py {{.CLI_ARGS}}"

  test:faults:
    desc: Break a cluster under a workload, and check that nothing is lost. Flags, such as -faults 500 -seed 7, go after --
    deps: [base, needs:s3, needs:gvisor]
    cmds:
      - cd e2e/faults && {{.PLAIN}} HUTCH_TEST_SLOW=1 go test -vet=off -v -timeout 0 -run '^TestFaults$' {{.CLI_ARGS}}

  test:upgrade:
    desc: Upgrade a cluster of the previous release under a workload. `./task test:slow` does too
    deps: [base, needs:s3, needs:gvisor]
    cmds:
      - cd e2e/faults && {{.PLAIN}} HUTCH_TEST_SLOW=1 go test -vet=off -v -timeout 30m -run 'Upgrade|Migrations'

  test:dist:
    desc: Run `./task dist`, install what it makes, and run the other architecture's client under QEMU. Flags for pytest go after --
    deps: [base, dist, needs:testers]
    cmds:
      - scripts/apt-install qemu-user=qemu-aarch64
      - "{{.PLAIN}} HUTCH_TEST_DIST=dist go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python/test_dist.py e2e/python/test_self_hosting.py {{.CLI_ARGS}}"

  test:race:
    desc: Run the Go tests under the race detector. Flags for the tests go after --
    deps: [base, needs:s3, needs:gvisor, needs:testers]
    cmds:
      # It can't see into survival's servers.
      - go test {{.RACE}} {{.TEST}} $(go list ./... | grep -v /e2e/survival) {{.CLI_ARGS}}

  test:gvisor:
    desc: Run the whole conformance suite on gVisor. Flags for the tests go after --
    deps: [base, needs:gvisor, needs:testers]
    cmds:
      - "{{.PLAIN}} HUTCH_TEST_SLOW=1 HUTCH_TEST_RUNTIME=gvisor go test {{.TEST}} {{.SUITE}} ./e2e/ssh {{.CLI_ARGS}}"

  fuzz:
    desc: Run each fuzz target for a while. `./task test` runs only their seeds
    cmds:
      - scripts/fuzz {{.CLI_ARGS}}

  test:kvm:
    desc: Run the conformance suite on Firecracker, and on the kernel runtime, under KVM and cgroup v2. Flags for the tests go after --
    cmds:
      - task: lab:prepare
      - CGO_ENABLED=0 go test -c -o {{.LAB}}/ {{.SUITE}} ./nodefleet/kernel ./nodefleet/firecracker
      - cp infra/lab/tests.sh {{.LAB}}/
      - .tools/bin/lab {{.LAB}} sh tests.sh {{.CLI_ARGS}}

  guest-kernel:
    desc: Make the kernel and initramfs of Firecracker sandboxes from Debian's newest package, and record their digests
    cmds:
      - task: needs:host
      - task: build
      - bin/hutch admin build-guest-kernel

  test:python:
    desc: Run the Python SDK's tests and the browser's. Flags for pytest go after --
    deps: [base, needs:python, needs:testers, needs:browser, needs:mcp, needs:typescript, needs:helm]
    cmds:
      - "{{.PLAIN}} go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python {{.CLI_ARGS}}"

  test:e2b:
    desc: Run the tests with E2B's published clients. Suites, as e2e/e2b/run.py names them, go after --
    deps: [base, needs:e2b, needs:testers]
    cmds:
      - "{{.PLAIN}} go run ./e2e/world/run python3 e2e/e2b/run.py {{.CLI_ARGS}}"

  test:previews:
    desc: Run the browser's tests of previews, also over https on a domain of their own. Flags for pytest go after --
    deps: [base, needs:python, needs:browser]
    cmds:
      - scripts/apt-install openssl=openssl
      - "{{.PLAIN}} HUTCH_TEST_HTTPS=1 go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python/test_previews.py {{.CLI_ARGS}}"

  test:browser-template:
    desc: Build the browser template, which takes minutes, and drive it with Playwright. Flags for pytest go after --
    deps: [base, needs:python, needs:testers]
    cmds:
      - scripts/apt-install openssl=openssl
      - bin/hutch admin build-base browser
      - "{{.PLAIN}} go run ./e2e/world/run {{.VENV}}/bin/pytest -q -rs e2e/python/browser_template.py {{.CLI_ARGS}}"

  screenshots:
    desc: Retake the pictures in docs/images
    deps: [base, needs:python, needs:browser]
    cmds:
      - scripts/apt-install fonts-inter pngquant=pngquant
      - "{{.PLAIN}} go run ./e2e/world/run {{.VENV}}/bin/pytest -q e2e/python/screenshots.py"
      - pngquant --force --strip --ext .png docs/images/*.png

  bench:
    desc: Measure Hutch beside bubblewrap, runc, runsc, Squid, tinyproxy and nginx, a Firecracker restore beside a boot, images and builds, forks, resumes and commits, cells of code, the SDKs, E2B's clients, suspensions, the audit chain, the console's pages, a full node and a large fleet
    cmds:
      - task: needs:host
      - scripts/apt-install bubblewrap=bwrap runc=runc squid=squid tinyproxy-bin=tinyproxy nginx=nginx wrk=wrk git=git docker-registry=docker-registry
      - task: needs:gvisor
      - task: needs:testers
      - task: needs:python
      - task: needs:typescript
      - task: needs:e2b
      - task: lab:prepare
      - CGO_ENABLED=0 go build -o {{.LAB}}/ ./e2e/bench
      # Both parts run, whatever the first finds.
      - |
        status=0
        {{.LAB}}/bench -runtimes kernel,gvisor {{.CLI_ARGS}} || status=1
        if command -v firecracker >/dev/null; then
          .tools/bin/lab {{.LAB}} ./bench -bin . -runtimes firecracker {{.CLI_ARGS}} || status=1
        else
          echo "NOT MEASURED: firecracker is not on PATH. docs/runtimes.md says how to install it." >&2
        fi
        exit $status

  lint:
    desc: Run the linters and the type checker, and check that generated code is current
    cmds:
      - task: needs:buf
      - scripts/generated check
      - go mod tidy -diff
      - buf lint
      - buf format --diff --exit-code
      - scripts/go-tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2=golangci-lint
      - '{{.PLAIN}} GOGC=200 GOLANGCI_LINT_CACHE="$PWD/.tools/lint" golangci-lint run' # One that clones share has the others' paths.
      - GOARCH=arm64 CGO_ENABLED=0 go vet ./cmd/hutch-guest ./nodefleet/guest/...
      - task: needs:python
      - "{{.VENV}}/bin/ruff check {{.PYTHON_CODE}}"
      - "{{.VENV}}/bin/ruff format --check {{.PYTHON_CODE}}"
      - "{{.VENV}}/bin/python sdk/python/generate.py --check"
      - cd sdk/python && ../../{{.VENV}}/bin/mypy
      - "{{.VENV}}/bin/mypy --config-file examples/python/mypy.ini examples/python"
      - cd nodefleet/template/kernels && ../../../{{.VENV}}/bin/mypy
      - scripts/apt-install shellcheck=shellcheck npm=npm
      - shellcheck task .ci/run scripts/* nodefleet/*/*.sh nodefleet/template/kernels/*/*.bash controlplane/*.sh infra/*/*.sh infra/dist/p* e2e/python/*.sh
      - cd web && npm install --silent --no-package-lock --no-audit --no-fund && npx eslint .
      - task: needs:typescript
      - sdk/typescript/node_modules/.bin/tsc --project sdk/typescript --noEmit
      - e2e/typescript/node_modules/.bin/eslint --config e2e/typescript/eslint.config.js sdk/typescript e2e/typescript e2e/mcp e2e/e2b examples nodefleet/template/kernels

  generate:
    desc: Generate code from the .proto, .sql and .templ files, and the reference
    cmds:
      - task: needs:generators
      - buf generate
      - sqlc generate
      - templ generate -log-level warn -path web
      - scripts/generated record
      - go mod tidy
      - task: generate:reference
      - "{{.PLAIN}} go run ./mcp/tools/generate"
      - task: generate:python

  generate:python:
    desc: Generate the Python SDK's sync code from its async code, which is quick
    deps: [needs:ruff]
    cmds:
      - "{{.VENV}}/bin/python sdk/python/generate.py"

  generate:settings:
    desc: Generate docs/settings.md, after a change to the flags of serve or node
    deps: [build]
    cmds:
      - bin/hutch admin settings-page >docs/settings.md

  generate:reference:
    desc: Generate docs/reference, docs/errors.md, llms.txt and package.json, which is quick
    deps: [needs:buf]
    cmds:
      - buf build -o - | {{.PLAIN}} go run ./infra/reference

  base:
    internal: true
    deps: [build, needs:host]
    cmds:
      - bin/hutch admin build-base
      - bin/hutch admin build-base python

  lab:prepare:
    internal: true
    cmds:
      - task: needs:host
      - task: needs:gvisor
      - scripts/apt-install qemu-system-x86=qemu-system-x86_64 busybox-static curl=curl git=git docker-registry=docker-registry
      - task: base
      - go build -o .tools/bin/ ./infra/lab
      - rm -rf {{.LAB}} && mkdir -p {{.LAB}} && cp bin/hutch bin/hutch-guest {{.LAB}}/

  needs:buf:
    internal: true
    cmds:
      - scripts/go-tool github.com/bufbuild/buf/cmd/buf@v1.66.0=buf

  needs:generators:
    internal: true
    deps: [needs:buf]
    cmds:
      - >-
        scripts/go-tool
        google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
        connectrpc.com/connect/cmd/protoc-gen-connect-go@v1.21.1
        github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1
        github.com/a-h/templ/cmd/templ@v0.3.1118

  needs:testers:
    internal: true
    cmds:
      - scripts/apt-install gcc=gcc libc6-dev curl=curl jq=jq git=git openssh-client=ssh openssl=openssl busybox-static docker-registry=docker-registry systemd
      - scripts/go-tool github.com/stripe/stripe-mock@v0.203.0
      - scripts/debian-program promtool promtool prometheus

  needs:browser:
    desc: Install Chromium, axe-core, an OIDC provider and Vite, for the browser's tests
    cmds:
      - scripts/apt-install chromium=chromium
      - scripts/npm-files e2e/python/libraries.txt .tools/axe
      - scripts/apt-install npm=npm
      - cd e2e/oidc && npm install --silent --no-package-lock --no-audit --no-fund
      - cd e2e/vite && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts

  needs:mcp:
    desc: Install the clients that test MCP, the tools for models and the examples
    deps: [needs:typescript]
    cmds:
      - cd examples/typescript && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
      - cd e2e/mcp && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts

  needs:e2b:
    desc: Install the oldest and the newest of E2B's clients that Hutch supports
    deps: [needs:python]
    sources: [e2e/e2b/clients/*/requirements.txt, e2e/e2b/clients/*/package.json]
    generates: [.tools/e2b/oldest/bin/pytest]
    cmds:
      - scripts/apt-install npm=npm
      - for: [newest, oldest]
        cmd: |
          python3 -m venv .tools/e2b/{{.ITEM}}
          .tools/e2b/{{.ITEM}}/bin/pip install --quiet --requirement e2e/e2b/clients/{{.ITEM}}/requirements.txt
          cd e2e/e2b/clients/{{.ITEM}} && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts

  needs:typescript:
    desc: Build the TypeScript SDK, and install what tests and lints it
    cmds:
      - scripts/apt-install npm=npm
      - node sdk/typescript/build.js
      - cd e2e/typescript && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts

  needs:gvisor:
    desc: Build runsc from gVisor's own Go module into .tools/bin
    cmds:
      - nice -n 19 scripts/go-tool gvisor.dev/gvisor/runsc@v0.0.0-20260715073107-67db8f16ca32

  # Building it would take minutes. Without micromamba, its tests say that they were skipped.
  needs:helm:
    internal: true
    status: ["! command -v micromamba"]
    cmds:
      - scripts/go-tool {{.HELM}}

  needs:kubernetes:
    internal: true
    status: [test -x .tools/kubernetes/bin/kubectl]
    preconditions: [{sh: command -v micromamba, msg: "NOTHING TESTED: etcd and kube-apiserver come from conda-forge, by micromamba."}]
    cmds:
      - flock .tools micromamba create --yes --quiet --prefix "$PWD/.tools/kubernetes" --channel conda-forge kubernetes-server==1.34.3 kubernetes-client==1.34.3 etcd

  needs:release:
    desc: Install helm and cosign
    cmds:
      - scripts/apt-install jq=jq
      - scripts/go-tool {{.HELM}} github.com/sigstore/cosign/v3/cmd/cosign@v3.0.4=cosign

  needs:govulncheck:
    internal: true
    cmds:
      - scripts/apt-install curl=curl
      - scripts/go-tool golang.org/x/vuln/cmd/govulncheck@v1.10.0

  # Debian has no S3 server. Without micromamba, its one test says that it was skipped.
  needs:s3:
    internal: true
    status: ["command -v weed || ! command -v micromamba"]
    cmds:
      - flock .tools micromamba create --yes --quiet --prefix "$PWD/.tools/seaweedfs" --channel conda-forge seaweedfs
      - ln -sf ../seaweedfs/bin/weed .tools/bin/weed

  needs:host:
    internal: true
    cmds:
      - scripts/apt-install mmdebstrap debian-archive-keyring e2fsprogs xfsprogs erofs-utils mount=mount
      - ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || scripts/apt-install postgresql

  needs:ruff:
    internal: true
    status: ["test -x {{.VENV}}/bin/ruff"]
    cmds:
      - task: needs:python

  needs:python:
    internal: true
    sources: [e2e/python/requirements.txt, sdk/python/pyproject.toml]
    generates: ["{{.VENV}}/bin/pytest"]
    cmds:
      - python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
      - python3 -m venv {{.VENV}}
      - "{{.VENV}}/bin/pip install --quiet --requirement e2e/python/requirements.txt --editable sdk/python"
