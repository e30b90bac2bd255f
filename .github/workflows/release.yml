# Makes a draft release of a tag. docs/releases.md has the runners, variables and secrets that it needs.
name: release

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency:
  group: release

env:
  HUTCH_REGISTRY: ${{ vars.REGISTRY }}
  HUTCH_TRANSPARENCY_LOG: ${{ vars.TRANSPARENCY_LOG || 'on' }}

jobs:
  # It installs unpinned packages from PyPI and npm, so nothing that it makes is released.
  test:
    runs-on: ${{ vars.RELEASE_RUNNER }}
    timeout-minutes: 1440
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: ./task test
      - run: ./task test:slow
      - run: ./task test:race
      - run: ./task test:gvisor
      # Without Firecracker, test:kvm would skip its tests and pass.
      - run: firecracker --version && ./task test:kvm

  build:
    runs-on: ${{ vars.RELEASE_RUNNER }}
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: ./task release:build
        env:
          HUTCH_RELEASE_TAG: ${{ github.ref_name }}
          HUTCH_VULN_DB: ${{ vars.VULN_DB || 'https://vuln.go.dev' }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error
          compression-level: 0

  # Only this job has a secret or can write, and it runs nothing that the others made.
  publish:
    needs: [test, build]
    runs-on: ${{ vars.RELEASE_RUNNER }}
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: ./task needs:release
      - name: Push and sign
        run: ./task release:publish
        env:
          HUTCH_SIGNING_KEY: env://COSIGN_PRIVATE_KEY
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
          HUTCH_REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          HUTCH_REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Verify as a user would, with the key that users have
        run: ./task release:verify -- dist env://COSIGN_PUBLIC_KEY
        env:
          COSIGN_PUBLIC_KEY: ${{ vars.COSIGN_PUBLIC_KEY }}
          HUTCH_REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          HUTCH_REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
