package controlplane

import (
	"strconv"
	"strings"

	"hutch.dev/hutch/internal/fault"
)

// ParseRange reads one range as RFC 9110 writes it.
func ParseRange(header string) (*Span, error) {
	if header == "" {
		return nil, nil
	}
	spec, isBytes := strings.CutPrefix(strings.ToLower(strings.TrimSpace(header)), "bytes=")
	from, to, isRange := strings.Cut(strings.TrimSpace(spec), "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case !isBytes || !isRange:
	case firstErr == nil && lastErr == nil && first <= last:
		return &Span{Offset: int64(first), Length: int64(last - first + 1)}, nil
	case firstErr == nil && to == "":
		return &Span{Offset: int64(first)}, nil
	case from == "" && lastErr == nil && last > 0:
		return &Span{Offset: -int64(last)}, nil
	}
	return nil, fault.New(fault.InvalidArgument, "the Range header %.100q can't be used", header).
		Remedy("Ask for one range: bytes=0-99, bytes=100- or bytes=-100.")
}
