// Package audit is the audit trail's format: its records, their chain, and how anyone checks them. docs/audit.md is its specification.
package audit

import (
	"encoding/json"
	"time"
)

// Version is that of the encoding.
const Version = 1

// The kinds of record.
const (
	// Intent is written before an action, with its inputs and the decision on it. Outcome follows, under the same request id.
	Intent  = "intent"
	Outcome = "outcome"
	// Event is a change of state: sandbox.created, sandbox.paused, sandbox.terminated, revision.created and so on.
	Event = "event"
	// Checkpoint signs the chain up to the record before it.
	Checkpoint = "checkpoint"
)

// Record is one line of an org's chain.
type Record struct {
	Version int       `json:"v"`
	OrgID   string    `json:"org"`
	Seq     int64     `json:"seq"`
	At      time.Time `json:"at"`
	Kind    string    `json:"kind"`

	Project   string `json:"project,omitempty"`
	RequestID string `json:"request,omitempty"`
	Actor     Actor  `json:"actor,omitzero"`
	Action    string `json:"action"`
	SandboxID string `json:"sandbox,omitempty"`
	// Outcome is "ok", or an error's code.
	Outcome string `json:"outcome,omitempty"`

	// These are the decision on an intent, where a policy made one.
	Tier       string   `json:"tier,omitempty"`
	Rule       string   `json:"rule,omitempty"`
	Policies   []string `json:"policies,omitempty"`
	ApprovalID string   `json:"approval,omitempty"`

	// Details are an intent's inputs, or an outcome's results.
	Details json.RawMessage `json:"details,omitempty"`

	// Prev is the Hash of the record before. Hash is of the line's own bytes, up to that field.
	Prev string `json:"prev"`
	Hash string `json:"hash,omitempty"`
}

// Actor is who acted.
type Actor struct {
	// Type is "person", "agent" or "system".
	Type string `json:"type"`
	Kind string `json:"kind"`
	ID   string `json:"id,omitempty"`
	// Delegation runs from a person to the actor: "person:ID", "key:ID", "sandbox:ID".
	Delegation []string `json:"delegation,omitempty"`
}
