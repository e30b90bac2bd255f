package policy

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/nearest"
	"hutch.dev/hutch/internal/span"
)

// reader takes values out of YAML. It keeps its first error, and after that returns zero values.
type reader struct {
	err error
	// read counts what aliases expand to as well.
	read int
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	r.refuse(fault.PolicyInvalid, n, format, args...)
}

func (r *reader) refuse(code fault.Code, n *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = fault.New(code, "line %d: %s", n.Line, fmt.Sprintf(format, args...))
	}
}

// decode returns the source as UTF-8, and its one document.
func decode(source string) (string, *yaml.Node, error) {
	if len(source) > limits.PolicySource {
		return "", nil, fault.New(fault.LimitExceeded, "the policy is %d bytes long; the limit is %d", len(source), limits.PolicySource)
	}
	source, _, _ = transform.String(unicode.BOMOverride(transform.Nop), source)
	line := 0
	for text := range strings.Lines(source) {
		if line++; !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' && r != '\n' }) {
			return "", nil, fault.New(fault.PolicyInvalid, "line %d: it is not UTF-8 text; save the file as UTF-8", line)
		}
	}
	decoder := yaml.NewDecoder(strings.NewReader(source))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return "", nil, fault.New(fault.PolicyInvalid, "line 1: the policy is empty; start it with version: 1")
		case errors.Is(err, io.EOF):
			return source, root, nil
		case err != nil:
			return "", nil, syntaxError(source, err)
		case isNull(document.Content[0]):
		case root != nil:
			return "", nil, fault.New(fault.PolicyInvalid, "line %d: a second document starts here; a policy is one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

var unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)

// slips are causes that YAML's own errors don't name.
var slips = []struct {
	pattern *regexp.Regexp
	what    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab"},
	{regexp.MustCompile(`\x{A0}`), "has a no-break space"},
}

func syntaxError(source string, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if !strings.HasPrefix(message, "line ") {
		before := ""
		if m := unknownAnchor.FindStringSubmatch(message); m != nil {
			before, _, _ = strings.Cut(source, "*"+m[1])
		}
		message = fmt.Sprintf("line %d: %s", strings.Count(before, "\n")+1, message)
	}
	for _, slip := range slips {
		if at := slip.pattern.FindStringIndex(source); at != nil {
			message = fmt.Sprintf("%.200s; line %d %s", message, strings.Count(source[:at[0]], "\n")+1, slip.what)
			break
		}
	}
	return fault.New(fault.PolicyInvalid, "%.300s", message).
		Remedy(`Correct the YAML there. Indent with spaces, and put quotes around a value that starts with * or ! or has ": " in it.`)
}

func isNull(n *yaml.Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// visit follows an alias, and returns nil once there is an error.
func (r *reader) visit(n *yaml.Node) *yaml.Node {
	if n == nil || r.err != nil {
		return nil
	}
	at := n
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if r.read += len(n.Value) + 1; r.read > 2*limits.PolicySource {
		r.refuse(fault.LimitExceeded, at, "with its aliases written out, the policy is over %d bytes", 2*limits.PolicySource)
		return nil
	}
	// YAML would take the start of !command.contains("x") for a tag, and drop it.
	if n.Style&yaml.TaggedStyle != 0 {
		r.fail(n, "put quotes around a value that starts with !")
		return nil
	}
	return n
}

// fields reads a mapping that may have those keys.
func (r *reader) fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	if n = r.visit(n); n == nil {
		return nil
	} else if n.Kind != yaml.MappingNode {
		r.fail(n, "%s is a mapping with the keys %s", what, strings.Join(keys, ", "))
		return nil
	}
	found := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := r.word(pair[0], "a key")
		if !slices.Contains(keys, key) {
			r.fail(pair[0], "%s has no key %.40q%s; its keys are %s", what, key, nearest.Suggestion(key, keys), strings.Join(keys, ", "))
		} else if found[key] != nil {
			r.fail(pair[0], "%s is given twice, first on line %d", key, found[key].Line)
		}
		if r.err != nil {
			return nil
		}
		found[key] = pair[1]
	}
	return found
}

// list also takes one value for a list of it.
func (r *reader) list(n *yaml.Node) []*yaml.Node {
	if n = r.visit(n); isNull(n) {
		return nil
	} else if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func (r *reader) text(n *yaml.Node, what string) string {
	if n = r.visit(n); isNull(n) {
		return ""
	} else if n.Kind != yaml.ScalarNode {
		r.fail(n, "%s is one value, not a list or a mapping", what)
	}
	return strings.TrimSpace(n.Value)
}

// word is text in which case doesn't matter.
func (r *reader) word(n *yaml.Node, what string) string { return strings.ToLower(r.text(n, what)) }

func (r *reader) choice(n *yaml.Node, what string, choices ...string) int {
	word := strings.NewReplacer("-", "_", " ", "_").Replace(r.word(n, what))
	i := slices.Index(choices, word)
	if i < 0 {
		r.fail(n, "%s is one of %s, not %.40q%s", what, strings.Join(choices, ", "), word, nearest.Suggestion(word, choices))
	}
	return max(i, 0)
}

func (r *reader) tier(n *yaml.Node, what string) Tier { return Tier(r.choice(n, what, Tiers...)) }

func (r *reader) duration(n *yaml.Node, what string, most time.Duration) time.Duration {
	text := strings.ReplaceAll(r.word(n, what), " ", "")
	d, err := span.Parse(text)
	if err != nil || d < time.Second {
		r.fail(n, "%s is a time of a second or more, such as 30s, 5m, 24h or 7d, not %.40q", what, text)
	} else if d > most {
		r.refuse(fault.LimitExceeded, n, "%s is %s; the limit is %dd", what, text, most/(24*time.Hour))
	}
	return d
}
