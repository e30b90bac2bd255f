package policy

import (
	"embed"
	"strings"
)

//go:embed starters
var starters embed.FS

// Starters returns policies to begin from, by name. Each ends with the same rules on commands.
func Starters() map[string]string {
	all := map[string]string{}
	commands, _ := starters.ReadFile("starters/commands.part")
	files, _ := starters.ReadDir("starters")
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".yaml"); ok {
			source, _ := starters.ReadFile("starters/" + file.Name())
			all[name] = string(source) + "\n" + string(commands)
		}
	}
	return all
}
