package config

import (
	"strings"

	"github.com/spf13/pflag"
)

// Reference returns a table of settings in Markdown.
func Reference(flags *pflag.FlagSet) string {
	var table strings.Builder
	table.WriteString("| Setting | Takes | Default | |\n|---|---|---|---|\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		value := "`" + YAML(flag, itemsOf(flag)) + "`"
		if value == "`\"\"`" || value == "`[]`" {
			value = ""
		}
		usage := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(flag.Usage)
		table.WriteString("| `" + flag.Name + "` | " + Kind(flag) + " | " + value + " | " + usage + " |\n")
	})
	return table.String()
}
