package policy

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// RefName stands for the name of any one of a push's refs.
const RefName = "a ref's name"

// Repository gives one name to all the paths by which servers know a repository.
func Repository(path string) string {
	name := strings.ToLower(path)
	for before := ""; name != before; {
		before, name = name, strings.TrimSuffix(strings.Trim(name, "/"), ".git")
	}
	return name
}

// Spelt returns a variable's value as an action would have it.
func Spelt(variable, value string) string {
	switch variable {
	case "host":
		return normalHost(strings.TrimSpace(value))
	case "repository":
		return Repository(value)
	case "template", "sandbox.template":
		name, _, _ := strings.Cut(strings.ReplaceAll(value, "@", ":"), ":")
		return name
	case RefName:
		if !strings.HasPrefix(value, "refs/") {
			return "refs/heads/" + value
		}
	}
	return folded(variable, value)
}

func folded(variable, value string) string {
	switch variable {
	case "host", "repository", "protocol", "mode", "actor.type", "actor.kind":
		return strings.ToLower(value)
	case "method":
		return strings.ToUpper(value)
	}
	return value
}

func variableOf(e ast.Expr) string {
	if e.Kind() != ast.SelectKind {
		return e.AsIdent()
	}
	owner, field := e.AsSelect().Operand().AsIdent(), e.AsSelect().FieldName()
	if field == "name" && owner != "" && !strings.Contains(owner, ".") {
		return RefName
	}
	return owner + "." + field
}

// checkSpelling refuses a comparison that the way its text is written would keep from ever being true.
func checkSpelling(function string, operands []ast.Expr) error {
	if len(operands) != 2 {
		return nil
	}
	whole := slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, function)
	for i, operand := range operands {
		variable, other := variableOf(operand), operands[1-i]
		for _, literal := range append([]ast.Expr{other}, other.AsList().Elements()...) {
			text, ok := literal.AsLiteral().(types.String)
			want := folded(variable, string(text))
			if whole || variable == RefName && function == "startsWith" && !strings.HasPrefix("refs/", want) {
				want = Spelt(variable, want)
			}
			if ok && text != "" && want != string(text) {
				return fmt.Errorf("%s is never %.100q; write %.100q", variable, text, want)
			}
		}
	}
	return nil
}
