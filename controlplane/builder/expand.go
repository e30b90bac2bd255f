package builder

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"hutch.dev/hutch/internal/limits"
)

// maxExpansion bounds all the words of a build together, once their variables are replaced.
const maxExpansion = 16 * limits.MiB

type variables map[string]string

// Get knows no variable named "$", which bound doesn't look for.
func (v variables) Get(name string) (string, bool) {
	if name == "$" {
		return "", false
	}
	value, ok := v[name]
	return value, ok
}

func (v variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// references finds each name that follows a "$", whatever the lexer makes of it, and whether it replaces all matches.
var references = regexp.MustCompile(`\$\{?([\pL\p{Nd}_]+|[^${])(//)?`)

// bound returns the most that a word can expand to, or something over maxExpansion.
// It is worked out beforehand, as one short word can ask for all of a replica's memory.
func (v variables) bound(word string) int {
	size, found := len(word), references.FindAllStringSubmatch(word, -1)
	for _, reference := range found {
		// After "$", the lexer ends a number at its last digit.
		name := reference[1]
		size += max(len(v[name]), len(v[name[:len(name)-len(strings.TrimLeftFunc(name, unicode.IsDigit))]]))
	}
	for _, reference := range found {
		if reference[2] != "" && size <= maxExpansion {
			size *= len(v[reference[1]]) + 1
		}
	}
	return size
}

// expander replaces variables in a word. Raw leaves its quotes, as in a here-document.
func (b *Build) expander(vars variables, raw bool) instructions.SingleWordExpander {
	lexer := shell.NewLex(b.Dockerfile.escape)
	lexer.SkipProcessQuotes = raw
	return func(word string) (string, error) {
		if b.expanded+vars.bound(word) > maxExpansion {
			return "", failure("the Dockerfile's variables could expand to over %d MiB", maxExpansion/limits.MiB)
		}
		expanded, _, err := lexer.ProcessWord(word, vars)
		if b.expanded += len(expanded); err != nil {
			return "", failure("%.300v", err)
		}
		return expanded, nil
	}
}
