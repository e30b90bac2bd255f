// Package web is how the console's pages look. It decides nothing: package console fills them in.
package web

import (
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Placement is the page of floors and nodes.
type Placement struct {
	*hutchv1.Placement
	// Templates each get a row.
	Templates []string
	CanManage bool
}

func format(t *timestamppb.Timestamp, layout string) string { return t.AsTime().Format(layout) }

func sentence(message string) string {
	// One that starts with what someone typed, such as an email address, keeps its case.
	if first, _, _ := strings.Cut(message, " "); first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") == "" {
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	return message + "."
}
