apiVersion: v2
name: hutch
description: Isolated computers for AI agents. docs/kubernetes.md is this chart's manual.
type: application
# Both are the version in sdk/python/pyproject.toml.
version: 0.1.0
appVersion: 0.1.0
# For the sleep before a replica stops, and budgets that let unready pods go.
kubeVersion: ">=1.30.0-0"
