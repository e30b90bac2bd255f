package guestproto

import (
	"encoding/json"
	"time"
)

const (
	// SelfSocket is where a workload asks about its own sandbox.
	SelfSocket = "/dev/hutch.sock"
	// PortSelf is the gateway's port at which the node takes a Question in a Request frame, and gives an Answer in a Reply.
	PortSelf = 4884
	// QuestionPatience has room for a fork of many.
	QuestionPatience = 10 * time.Minute
)

// Question is a request on SelfSocket.
type Question struct {
	// ID is the same when it is asked again, also by a fork.
	ID     string `json:"id"`
	Method string `json:"method"`
	Target string `json:"target"`
	// Inherited means that it was first asked in a sandbox that this one is a copy of.
	Inherited bool `json:"inherited,omitempty"`
}

// Answer is an HTTP response.
type Answer struct {
	Status int             `json:"status"`
	Body   json.RawMessage `json:"body"`
}
