package config

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// Print writes what holds, as a file that says where each value is from. It has no secret.
func (s *Settings) Print(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "version: %d\n%s:\n", Version, s.Sections[0])
	s.flags.VisitAll(func(flag *pflag.Flag) {
		from, value := s.Origin(flag.Name), hidePassword(YAML(flag, itemsOf(flag)))
		switch variable := SecretVariable(flag); {
		case s.unusable[flag.Name]:
			fmt.Fprintf(&out, "  # %s is wrong in %s\n", flag.Name, cmp.Or(from, "the file"))
		case variable != "" && from == variable:
			fmt.Fprintf(&out, "  # %s is set, and stands for %s\n", variable, flag.Name)
		case from == "":
			fmt.Fprintf(&out, "  # %s: %s\n", flag.Name, value)
		default:
			fmt.Fprintf(&out, "  %s: %s # %s\n", flag.Name, value, from)
		}
	})
	_, err := io.WriteString(w, out.String())
	return err
}

// YAML returns values for a flag, on one line.
func YAML(flag *pflag.Flag, items []string) string {
	if _, ok := flag.Value.(pflag.SliceValue); !ok {
		return Quote(items[0])
	}
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Quote returns text as YAML, with quotes only if it needs them, in a list or out of one.
func Quote(text string) string {
	var list []yaml.Node
	if err := yaml.Unmarshal([]byte("["+text+"]"), &list); err != nil || len(list) != 1 || list[0].Value != text || isNull(&list[0]) || strings.HasSuffix(text, ":") {
		return strconv.Quote(text)
	}
	return text
}
