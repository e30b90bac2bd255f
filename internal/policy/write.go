package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// writer writes a document that Parse reads.
type writer struct{ strings.Builder }

func (w *writer) start(fallback *rule) {
	w.WriteString("version: 1\n")
	if fallback.tier > Autonomous {
		fmt.Fprintf(w, "default: %s\n", fallback.tier)
	}
	if fallback.tier == ApprovalRequired {
		fmt.Fprintf(w, "approval: %s\n", fallback.approval)
	}
	w.WriteString("rules:\n")
}

func (a approval) String() string {
	return fmt.Sprintf("{expires: %s, not_owner: %t}", short(a.expires), a.notOwner)
}

func (w *writer) rule(r *rule) {
	fmt.Fprintf(w, "  - name: %s\n    action: %s\n", scalar(r.name), listed(r.patterns, scalar))
	if len(r.hosts) > 0 {
		fmt.Fprintf(w, "    hosts: %s\n", listed(r.hosts, func(h host) string { return scalar(h.String()) }))
	}
	if r.when != nil {
		fmt.Fprintf(w, "    when: %s\n", scalar(r.when.source))
	}
	fmt.Fprintf(w, "    tier: %s\n", r.tier)
	if r.reason != "" {
		fmt.Fprintf(w, "    reason: %s\n", scalar(r.reason))
	}
	if r.rate != nil {
		fmt.Fprintf(w, "    rate: {max: %d, window: %s, per: %s, then: %s}\n", r.rate.max, short(r.rate.window), r.rate.per, r.rate.then)
	}
	if r.tier == ApprovalRequired || r.strictest() == ApprovalRequired {
		fmt.Fprintf(w, "    approval: %s\n", r.approval)
	}
}

// listed writes a list, for YAML or CEL.
func listed[T any](items []T, write func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = write(item)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

var (
	plain     = regexp.MustCompile(`^[a-z][a-z0-9]*([._-][a-z0-9]+)+$`)
	printable = regexp.MustCompile(`^[ -~]*$`)
)

// scalar keeps text text in YAML, which has all of Go's escapes.
func scalar(text string) string {
	switch {
	case plain.MatchString(text):
		return text
	case printable.MatchString(text):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text)
}
