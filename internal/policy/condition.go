package policy

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/checker"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"hutch.dev/hutch/internal/limits"
)

// condition is a rule's when.
type condition struct {
	source    string
	env       *cel.Env
	checked   *cel.Ast
	program   cel.Program
	variables []string
	// steps has the compiled size of each regular expression.
	steps map[string]int
	// costs has an estimate for each size that has been seen.
	costs sync.Map
}

// baseEnv has no map macro and no function that makes a text longer, but for +.
var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		ext.NativeTypes(reflect.TypeFor[Ref](), ext.ParseStructTag("json")),
		cel.ClearMacros(), cel.Macros(cel.HasMacro, cel.AllMacro, cel.ExistsMacro, cel.ExistsOneMacro, cel.FilterMacro),
		cel.ParserExpressionSizeLimit(limits.Condition), cel.ParserRecursionLimit(64), cel.ParserErrorRecoveryLimit(1),
		cel.ASTValidators(cel.ValidateComprehensionNestingLimit(2), cel.ValidateHomogeneousAggregateLiterals()),
		cel.Function("lowerAscii", cel.MemberOverload(lowerASCII, []*cel.Type{cel.StringType}, cel.StringType, cel.UnaryBinding(lower))),
	}
	for name := range circumstances {
		if name != metadata {
			options = append(options, cel.Variable(name, cel.StringType))
		}
	}
	return cel.NewEnv(append(options, cel.Variable(metadata, cel.MapType(cel.StringType, cel.StringType)))...)
})

const lowerASCII = "string_lower_ascii"

func lower(value ref.Val) ref.Val {
	text := []byte(value.(types.String))
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] += 'a' - 'A'
		}
	}
	return types.String(text)
}

// envs has one for each set of attributes that some actions share.
var envs sync.Map

func envFor(shared attributes) (*cel.Env, error) {
	key := fmt.Sprint(shared)
	if env, ok := envs.Load(key); ok {
		return env.(*cel.Env), nil
	}
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	celTypes := [...]*cel.Type{cel.StringType, cel.IntType, cel.BoolType, cel.ListType(cel.StringType), cel.ListType(cel.ObjectType("policy.Ref"))}
	var options []cel.EnvOption
	for name, kind := range shared {
		options = append(options, cel.Variable(name, celTypes[kind]))
	}
	if env, err = env.Extend(options...); err == nil {
		envs.Store(key, env)
	}
	return env, err
}

// usual is the size at which a condition's cost is checked when it is read.
var usual = size{textBits: 10, listBits: 5}

func compile(source string, shared attributes, several bool) (_ *condition, err error) {
	c := &condition{source: source, steps: map[string]int{}}
	if c.env, err = envFor(shared); err != nil {
		return nil, err
	}
	var issues *cel.Issues
	if c.checked, issues = c.env.Compile(source); issues.Err() != nil {
		return nil, explainIssue(issues.Errors()[0], shared, several)
	} else if !c.checked.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("it must be true or false, and is of type %s", c.checked.OutputType())
	}
	ast.PreOrderVisit(c.checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.IdentKind && !slices.Contains(c.variables, e.AsIdent()) {
			c.variables = append(c.variables, e.AsIdent())
		} else if e.Kind() == ast.CallKind && e.AsCall().FunctionName() == overloads.Matches && err == nil {
			err = c.notePattern(operands(e)[1])
		} else if e.Kind() == ast.CallKind && err == nil {
			err = checkSpelling(e.AsCall().FunctionName(), operands(e))
		}
	}))
	if err != nil {
		return nil, err
	} else if c.cost(usual) > limits.ConditionCost {
		return nil, fmt.Errorf("it could cost %d, and the limit is %d; use fewer loops or shorter patterns", c.cost(usual), limits.ConditionCost)
	}
	c.program, err = c.env.Program(c.checked, cel.EvalOptions(cel.OptOptimize))
	return c, err
}

func explainIssue(issue *cel.Error, shared attributes, several bool) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	if message = fmt.Sprintf("%.300s", message); strings.HasPrefix(message, "undeclared reference") {
		own, whose := strings.Join(slices.Sorted(maps.Keys(shared)), ", "), "the action has"
		if several {
			whose = "a rule on several actions sees only what all of them have, which is"
		}
		if own == "" {
			own = "no attribute"
		}
		message += fmt.Sprintf("; %s %s, besides %s", whose, own, strings.Join(slices.Sorted(maps.Keys(circumstances)), ", "))
	}
	return errors.New(message)
}

// operands returns a call's target, if it has one, and its arguments.
func operands(e ast.Expr) []ast.Expr {
	if call := e.AsCall(); call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return e.AsCall().Args()
}

func (c *condition) notePattern(e ast.Expr) error {
	pattern, ok := e.AsLiteral().(types.String)
	if !ok {
		return errors.New("matches takes a pattern that is written out")
	}
	parsed, err := syntax.Parse(string(pattern), syntax.Perl)
	if err != nil {
		return fmt.Errorf("%.300s", err.Error())
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || len(program.Inst) > limits.PatternSteps {
		return fmt.Errorf("a pattern has more than %d steps; repeat less, or split it", limits.PatternSteps)
	}
	c.steps[string(pattern)] = len(program.Inst)
	return nil
}

func (c *condition) evaluate(s *subject) (bool, error) {
	out, _, err := c.program.Eval(s)
	if err != nil {
		// CEL's own words may quote the action, which may have a secret in it.
		for _, name := range c.variables {
			if err, failed := s.value(name).(error); failed {
				return false, err
			}
		}
		if strings.HasPrefix(err.Error(), "no such key") {
			return false, errors.New("it asks for a key that is absent")
		}
		return false, errors.New("an index, a conversion or a sum in it failed")
	}
	return out == types.True, nil
}

// cost is the most that an evaluation can take.
func (c *condition) cost(z size) uint64 {
	if cost, ok := c.costs.Load(z); ok {
		return cost.(uint64)
	}
	// Low enough that a sum of them can't overflow.
	cost := uint64(1 << 40)
	if estimate, err := c.env.EstimateCost(c.checked, estimator{z, c.steps}); err == nil {
		cost = min(cost, estimate.Max)
	}
	c.costs.Store(z, cost)
	return cost
}

type estimator struct {
	size
	steps map[string]int
}

func (e estimator) EstimateSize(node checker.AstNode) *checker.SizeEstimate {
	if kind := node.Type().Kind(); kind == types.ListKind || kind == types.MapKind {
		return &checker.SizeEstimate{Max: 1 << e.listBits}
	}
	return &checker.SizeEstimate{Max: 1 << e.textBits}
}

// EstimateCallCost corrects CEL where it takes a call for cheaper than it is. A unit is ten bytes looked at.
func (e estimator) EstimateCallCost(function, overload string, target *checker.AstNode, args []checker.AstNode) *checker.CallEstimate {
	if target != nil {
		args = append([]checker.AstNode{*target}, args...)
	}
	if len(args) == 0 || args[0].Type().Kind() != types.StringKind {
		return nil
	}
	text := args[0].ComputedSize()
	if text == nil {
		text = e.EstimateSize(args[0])
	}
	switch {
	case function == overloads.Matches:
		pattern, _ := args[1].Expr().AsLiteral().(types.String)
		return &checker.CallEstimate{CostEstimate: text.MultiplyByCostFactor(float64(e.steps[string(pattern)]) / 10)}
	case overload == lowerASCII:
		return &checker.CallEstimate{CostEstimate: text.MultiplyByCostFactor(0.1), ResultSize: text}
	case function == overloads.Size, function == overloads.Contains && args[1].Expr().Kind() == ast.LiteralKind:
		return &checker.CallEstimate{CostEstimate: text.MultiplyByCostFactor(0.1)}
	}
	return nil
}
