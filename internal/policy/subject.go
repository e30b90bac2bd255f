package policy

import (
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"

	"hutch.dev/hutch/internal/netpolicy"
)

// subject is an action as conditions see it. It is their activation.
type subject struct {
	Action
	spec          Spec
	circumstances *Circumstances
	values        []namedValue
	// matched is set once a rule of the level at hand has.
	matched bool
}

type namedValue struct {
	name  string
	value any
}

// newSubjects leaves out what no policy governs.
func newSubjects(c *Circumstances, actions []Action) []subject {
	if c == nil {
		c = &Circumstances{}
	}
	subjects := make([]subject, 0, len(actions))
	for _, a := range actions {
		if spec, governed := Catalogue[a.Name]; governed {
			subjects = append(subjects, subject{Action: a, spec: spec, circumstances: c})
		}
	}
	return subjects
}

// value returns a string, an int64, a bool, a []string, a []Ref, a map[string]string or an error.
func (s *subject) value(name string) any {
	for _, v := range s.values {
		if v.name == name {
			return v.value
		}
	}
	var value any
	if kind, listed := s.spec.Attributes[name]; listed {
		if value = convert(s.Attributes[name], kind); value == nil {
			value = fmt.Errorf("%s is not %s", name, kind)
		} else if text, ok := value.(string); ok && name == "host" {
			value = normalHost(text)
		} else if ok && name == "repository" {
			value = strings.ToLower(text)
		}
	} else if get := circumstances[name]; get != nil {
		value = get(s)
	}
	s.values = append(s.values, namedValue{name, value})
	return value
}

// circumstances are the variables that every condition has.
var circumstances = map[string]func(*subject) any{
	"action":           func(s *subject) any { return s.Name },
	"project":          func(s *subject) any { return s.circumstances.Project },
	"actor.type":       func(s *subject) any { return s.circumstances.ActorType },
	"actor.kind":       func(s *subject) any { return s.circumstances.ActorKind },
	"actor.id":         func(s *subject) any { return s.circumstances.ActorID },
	"sandbox.id":       func(s *subject) any { return s.circumstances.SandboxID },
	"sandbox.template": func(s *subject) any { return s.circumstances.Template },
	metadata:           func(s *subject) any { return s.circumstances.Metadata },
}

const metadata = "sandbox.metadata"

func (s *subject) Parent() cel.Activation { return nil }

func (s *subject) ResolveName(name string) (any, bool) {
	value := s.value(name)
	if err, failed := value.(error); failed {
		return types.WrapErr(err), true
	}
	return value, value != nil
}

func (t Type) String() string {
	return [...]string{"text", "a whole number", "true or false", "a list of texts", "a list of refs"}[t]
}

// convert returns nil for a value that can't be read as the type.
func convert(value any, kind Type) any {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return [...]any{"", int64(0), false, []string(nil), []Ref(nil)}[kind]
	}
	switch isText := v.Kind() == reflect.String; {
	case kind == Text && isText:
		return v.String()
	case kind == Text && v.Type() == reflect.TypeFor[[]byte]():
		return string(v.Bytes())
	case kind == Number && v.CanInt():
		return v.Int()
	case kind == Number && v.CanUint():
		return int64(min(v.Uint(), math.MaxInt64))
	case kind == Number && v.CanFloat() && math.Abs(v.Float()) < 1<<63:
		return int64(math.Ceil(v.Float()))
	case kind == Number && isText:
		return unlessError(strconv.ParseInt(v.String(), 10, 64))
	case kind == Flag && v.Kind() == reflect.Bool:
		return v.Bool()
	case kind == Flag && isText:
		return unlessError(strconv.ParseBool(v.String()))
	case kind == Texts:
		return listOf[string](value)
	case kind == Refs:
		return listOf[Ref](value)
	}
	return nil
}

func listOf[T any](value any) any {
	list, ok := value.([]T)
	if ok {
		return list
	}
	encoded, _ := json.Marshal(value)
	err := json.Unmarshal(encoded, &list)
	return unlessError(list, err)
}

func unlessError[T any](value T, err error) any {
	if err != nil {
		return nil
	}
	return value
}

func normalHost(host string) string {
	if strings.ContainsFunc(host, func(r rune) bool { return r > 127 }) {
		if name, err := netpolicy.Name(host); err == nil {
			return name
		}
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// isFor reports whether the action is on one of the rule's hosts.
func (r *rule) isFor(s *subject) bool {
	if len(r.hosts) == 0 {
		return true
	}
	target := netpolicy.Target{}
	target.Name, _ = s.value("host").(string)
	if slices.ContainsFunc(r.hosts, func(e netpolicy.Entry) bool { return e.Domain() == "" }) {
		if addr, err := netip.ParseAddr(target.Name); err == nil {
			target = netpolicy.Target{Addr: addr.Unmap()}
		}
	}
	return slices.ContainsFunc(r.hosts, func(e netpolicy.Entry) bool { return e.HasHost(target) })
}

// size bounds a condition's longest text and its longest list, as powers of two.
type size struct{ textBits, listBits uint8 }

func (z size) text() int { return 1 << z.textBits }

func (s *subject) measure(variables []string) size {
	text, list := 32, 1
	for _, name := range variables {
		switch v := s.value(name).(type) {
		case string:
			text = max(text, len(v))
		case []string:
			list = max(list, len(v))
			for _, item := range v {
				text = max(text, len(item))
			}
		case []Ref:
			list = max(list, len(v))
			for _, ref := range v {
				text = max(text, len(ref.Name), len(ref.Old), len(ref.New))
			}
		case map[string]string:
			list = max(list, len(v))
			for key, item := range v {
				text = max(text, len(key), len(item))
			}
		}
	}
	return size{uint8(bits.Len(uint(text - 1))), uint8(bits.Len(uint(list - 1)))}
}
