version: "3"

silent: true
run: once

vars:
  VENV: .tools/venv
  PYTHON_CODE: sdk/python e2e/python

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
      - echo "Building Hutch" >&2
      # Without cgo, as the agent must run in any image.
      - CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/hutch ./cmd/hutch-guest

  test:
    desc: Install what is missing, and run every check and test
    cmds:
      - task: lint
      - task: test:go
      - task: test:python

  test:go:
    desc: Run the Go tests, on real PostgreSQL and real sandboxes
    cmds:
      - task: needs:host
      - scripts/apt-install gcc=gcc libc6-dev curl=curl
      - task: base
      # One package at a time: each would take another's sandboxes for leaks.
      - go test -race -p 1 -count 1 -timeout 20m ./...

  test:python:
    desc: Run the Python SDK's tests and the browser's
    cmds:
      - task: needs:host
      - task: needs:python
      - scripts/apt-install chromium=chromium
      - task: base
      - "{{.VENV}}/bin/pytest -q -rs e2e/python"

  bench:
    desc: Measure Hutch beside bubblewrap and runc
    cmds:
      - task: needs:host
      - scripts/apt-install bubblewrap=bwrap runc=runc
      - task: base
      - go run ./e2e/bench {{.CLI_ARGS}}

  lint:
    desc: Run the linters and the type checker, and check that generated code is current
    cmds:
      - scripts/check-generated task generate
      - buf lint
      - buf format --diff --exit-code
      - scripts/go-tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
      - golangci-lint run
      - GOARCH=arm64 CGO_ENABLED=0 go vet ./cmd/hutch-guest ./nodefleet/guest/...
      - task: needs:python
      - "{{.VENV}}/bin/ruff check {{.PYTHON_CODE}}"
      - "{{.VENV}}/bin/ruff format --check {{.PYTHON_CODE}}"
      - cd sdk/python && ../../{{.VENV}}/bin/mypy
      - scripts/apt-install shellcheck=shellcheck npm=npm
      - shellcheck task .ci/run scripts/* nodefleet/template/*.sh
      - cd web && npm install --silent --no-package-lock --no-audit --no-fund && npx eslint .

  generate:
    desc: Generate code from the .proto, .sql and .templ files
    cmds:
      - >-
        scripts/go-tool
        github.com/bufbuild/buf/cmd/buf@v1.75.0
        google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
        connectrpc.com/connect/cmd/protoc-gen-connect-go@v1.21.1
        github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1
        github.com/a-h/templ/cmd/templ@v0.3.1118
      - buf generate
      - sqlc generate
      - templ generate -log-level warn -path web
      - go mod tidy

  base:
    internal: true
    cmds:
      - task: build
      - bin/hutch admin build-base

  needs:host:
    internal: true
    cmds:
      - scripts/apt-install mmdebstrap debian-archive-keyring e2fsprogs xfsprogs mount=mount
      - ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || scripts/apt-install postgresql

  needs:python:
    internal: true
    sources: [e2e/python/requirements.txt, sdk/python/pyproject.toml]
    generates: ["{{.VENV}}/bin/pytest"]
    cmds:
      - python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
      - python3 -m venv {{.VENV}}
      - "{{.VENV}}/bin/pip install --quiet --requirement e2e/python/requirements.txt --editable sdk/python"
