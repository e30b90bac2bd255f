apiVersion: v2
name: hutch
description: Isolated computers for AI agents. docs/kubernetes.md is this chart's manual.
type: application
# Both are the version in sdk/python/pyproject.toml.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
