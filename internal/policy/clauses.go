package policy

import (
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
)

// atom says that a field, or an item of it, has a text in it.
type atom struct {
	field
	text string
}

// field is a variable, and for refs or metadata the member of it.
type field struct{ variable, member string }

// clause is atoms of which one must be true, or else a condition is false: not true, and no error.
type clause []atom

const (
	maxAtom = 48
	// maxClauses bounds those that are made of alternatives.
	maxClauses = 8
)

// has returns no clause for the empty text, which is in everything.
func has(f field, text string) []clause {
	if text == "" {
		return nil
	}
	return []clause{{{f, text[max(0, len(text)-maxAtom):]}}}
}

// either returns the clauses of a || b.
func either(a, b []clause) (clauses []clause) {
	for _, x := range a {
		for _, y := range b {
			if len(clauses) < maxClauses {
				clauses = append(clauses, slices.Concat(x, y))
			}
		}
	}
	return clauses
}

func anyOf[T any](items []T, clausesOf func(T) []clause) []clause {
	switch half := len(items) / 2; {
	case len(items) == 0:
		return nil
	case half == 0:
		return clausesOf(items[0])
	default:
		return either(anyOf(items[:half], clausesOf), anyOf(items[half:], clausesOf))
	}
}

// clauses returns what the rule needs, where that is plain from its hosts and its condition.
func (r *rule) clauses() []clause {
	var all []clause
	if r.when != nil {
		all = scope{}.clauses(r.when.checked.NativeRep().Expr())
	}
	return append(all, anyOf(r.hosts, func(host host) []clause { return has(field{variable: "host"}, host.Domain()) })...)
}

// scope is the variable of the exists that an expression is in, and the list that it goes over.
type scope struct{ item, list string }

func (s scope) clauses(e ast.Expr) []clause {
	if e.Kind() == ast.ComprehensionKind {
		return s.ofExists(e.AsComprehension())
	} else if e.Kind() != ast.CallKind {
		return nil
	}
	switch args := operands(e); e.AsCall().FunctionName() {
	case operators.LogicalAnd:
		return append(s.clauses(args[0]), s.clauses(args[1])...)
	case operators.LogicalOr:
		return anyOf(args, s.clauses)
	case operators.Equals:
		return append(s.literalIn(args[0], args[1]), s.literalIn(args[1], args[0])...)
	case overloads.StartsWith, overloads.EndsWith, overloads.Contains:
		return s.literalIn(args[0], args[1])
	case operators.In:
		if args[1].Kind() == ast.ListKind {
			return anyOf(args[1].AsList().Elements(), func(item ast.Expr) []clause { return s.literalIn(args[0], item) })
		}
		return s.literalIn(args[1], args[0])
	case overloads.Matches:
		pattern, _ := args[1].AsLiteral().(types.String)
		parsed, err := syntax.Parse(string(pattern), syntax.Perl)
		if f, ok := s.field(args[0]); ok && err == nil {
			return ofPattern(f, parsed)
		}
	}
	return nil
}

// ofExists knows the macro by its step, which is "so far || body". No other has that.
func (s scope) ofExists(c ast.ComprehensionExpr) []clause {
	list, ok := s.field(c.IterRange())
	if step := c.LoopStep(); ok && s.item == "" && list.member == "" && step.AsCall().FunctionName() == operators.LogicalOr {
		return scope{c.IterVar(), list.variable}.clauses(step.AsCall().Args()[1])
	}
	return nil
}

func (s scope) field(e ast.Expr) (field, bool) {
	switch {
	case e.Kind() == ast.IdentKind && e.AsIdent() == s.item:
		return field{variable: s.list}, true
	case e.Kind() == ast.IdentKind:
		return field{variable: e.AsIdent()}, true
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		of, ok := s.field(e.AsSelect().Operand())
		return field{of.variable, e.AsSelect().FieldName()}, ok && of.member == ""
	}
	return field{}, false
}

func (s scope) literalIn(variable, literal ast.Expr) []clause {
	f, ok := s.field(variable)
	if !ok {
		return nil
	}
	switch value := literal.AsLiteral().(type) {
	case types.String:
		return has(f, string(value))
	case types.Int:
		return has(f, strconv.FormatInt(int64(value), 10))
	}
	return nil
}

func ofPattern(f field, re *syntax.Regexp) (clauses []clause) {
	switch re.Op {
	case syntax.OpLiteral:
		// A pattern's U+FFFD matches any byte that is no UTF-8.
		if text := string(re.Rune); re.Flags&syntax.FoldCase == 0 && !strings.ContainsRune(text, utf8.RuneError) {
			return has(f, text)
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range re.Sub {
			clauses = append(clauses, ofPattern(f, part)...)
		}
	case syntax.OpAlternate:
		return anyOf(re.Sub, func(part *syntax.Regexp) []clause { return ofPattern(f, part) })
	}
	return clauses
}
