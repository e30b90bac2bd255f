package migrations

import (
	"strconv"
	"strings"
)

// Latest returns the number of the last migration.
func Latest() int64 {
	all, _ := files.ReadDir(".")
	digits, _, _ := strings.Cut(all[len(all)-1].Name(), "_")
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}
