package controlplane

import (
	"strings"
	"unicode/utf8"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// Requests are checked here, not in a protocol's schema, so that every protocol and page refuses the same
// things in the same words.

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, format, args...)
}

// checkText refuses what neither PostgreSQL nor a system call can take. It never quotes the value.
func checkText(field, value string, most int) error {
	switch {
	case len(value) > most:
		return fault.New(fault.LimitExceeded, "%s is %d bytes long; the limit is %d", field, len(value), most).On(field)
	case strings.ContainsRune(value, 0):
		return invalid("%s contains a NUL character", field).On(field)
	case !utf8.ValidString(value):
		return invalid("%s is not UTF-8", field).On(field)
	}
	return nil
}

func checkRequired(field, value string, most int) error {
	if value == "" {
		return invalid("%s is missing", field).On(field)
	}
	return checkText(field, value, most)
}

func checkRange[N int | int32 | int64 | uint32 | float64](field string, value, least, most N) error {
	switch {
	case value > most:
		return fault.New(fault.LimitExceeded, "%s is %v; the limit is %v", field, value, most).On(field)
	case value >= least:
		return nil
	}
	return invalid("%s is %v; it must be at least %v", field, value, least).On(field) // NaN too.
}

func checkEnv(env map[string]string) error {
	if err := checkRange("the number of env variables", len(env), 0, limits.EnvEntries); err != nil {
		return err
	}
	total := 0
	for name, value := range env {
		if err := checkRequired("an env variable's name", name, limits.KiB); err != nil {
			return err
		}
		if before, _, found := strings.Cut(name, "="); found {
			return invalid("the env variable name that starts %q contains \"=\"", before).Remedy("Give the name and the value apart.")
		}
		if err := checkText("env variable "+name, value, limits.Argument); err != nil {
			return err
		}
		total += len(name) + len(value)
	}
	return checkRange("the size of env in bytes", total, 0, limits.EnvTotal)
}

func checkMetadata(metadata map[string]string) error {
	if err := checkRange("the number of metadata entries", len(metadata), 0, limits.MetadataEntries); err != nil {
		return err
	}
	for key, value := range metadata {
		if err := checkRequired("a metadata key", key, limits.MetadataKey); err != nil {
			return err
		}
		if err := checkText("the metadata value of "+key, value, limits.MetadataValue); err != nil {
			return err
		}
	}
	return nil
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
