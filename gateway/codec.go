package gateway

import (
	"bytes"
	"context"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
)

// request is a message, or why it couldn't be read. Connect would answer that itself, without a remediation.
type request[Message any] struct {
	message Message
	err     error
}

func (r *request[Message]) decode(data []byte, unmarshal func([]byte, proto.Message) error) {
	if err := unmarshal(data, any(&r.message).(proto.Message)); err != nil {
		r.err = fault.New(fault.InvalidArgument, "the request can't be read: %.300v", err).
			Remedy("Check its syntax, and its fields' names and types against the API's .proto files.")
	}
}

func (r *request[Message]) call(ctx context.Context) context.Context {
	return controlplane.WithCall(ctx, any(&r.message).(proto.Message))
}

type codec struct {
	name      string
	marshal   func([]byte, proto.Message) ([]byte, error)
	unmarshal func([]byte, proto.Message) error
}

var protoCodec = codec{"proto", proto.MarshalOptions{}.MarshalAppend, proto.Unmarshal}

// jsonCodec writes zero values, so that exit code 0 shows, and refuses unknown fields, so that a typo does.
func jsonCodec(name string) codec {
	return codec{name, protojson.MarshalOptions{EmitDefaultValues: true}.MarshalAppend, func(data []byte, message proto.Message) error {
		if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) == 0 {
			return nil
		}
		return protojson.Unmarshal(data, message)
	}}
}

func (c codec) Name() string { return c.name }

func (c codec) Marshal(message any) ([]byte, error) { return c.MarshalAppend(nil, message) }

// MarshalAppend lets Connect reuse its buffers. Without it, each message of a stream adds one to Connect's pool.
func (c codec) MarshalAppend(buf []byte, message any) ([]byte, error) {
	return c.marshal(buf, message.(proto.Message))
}

func (c codec) Unmarshal(data []byte, into any) error {
	into.(interface {
		decode([]byte, func([]byte, proto.Message) error)
	}).decode(data, c.unmarshal)
	return nil
}
