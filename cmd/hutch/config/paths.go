package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	fileSuffix = "-file"

	pathKey, privateKey, secretKey, wordKey = "hutch-path", "hutch-private", "hutch-secret", "hutch-word"
)

func annotate(flag *pflag.Flag, key string, values ...string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = values
}

// MarkPath has a flag's value be a path, or what follows one of prefixes in it. One whose name ends in -file or -dir is already.
func MarkPath(flag *pflag.Flag, prefixes ...string) { annotate(flag, pathKey, prefixes...) }

// MarkPrivate is MarkPath for a file with a secret in it.
func MarkPrivate(flag *pflag.Flag, prefixes ...string) {
	annotate(flag, privateKey)
	MarkPath(flag, prefixes...)
}

func isPath(flag *pflag.Flag) bool {
	_, marked := flag.Annotations[pathKey]
	return marked || strings.HasSuffix(flag.Name, fileSuffix) || strings.HasSuffix(flag.Name, "-dir")
}

var privateName = regexp.MustCompile(`(token|key|secret|password|credentials|headers)-file$`)

// IsPrivate reports whether a flag names a file with a secret in it.
func IsPrivate(flag *pflag.Flag) bool {
	_, marked := flag.Annotations[privateKey]
	return marked || privateName.MatchString(flag.Name)
}

// pathIn returns the path that a value ends in, or "".
func pathIn(flag *pflag.Flag, value string) string {
	prefixes := flag.Annotations[pathKey]
	if isPath(flag) && len(prefixes) == 0 && !strings.Contains(value, "://") {
		return value
	}
	for _, prefix := range prefixes {
		if len(value) > len(prefix) && strings.EqualFold(value[:len(prefix)], prefix) {
			return value[len(prefix):]
		}
	}
	return ""
}

// withPath returns value with change made to its path, if it has one. A program's bare name is none, as PATH finds it.
func withPath(flag *pflag.Flag, value string, change func(string) string) string {
	path := pathIn(flag, value)
	prefix := strings.TrimSuffix(value, path)
	if path == "" || strings.EqualFold(prefix, "exec:") && !strings.Contains(path, "/") {
		return value
	} else if path = change(path); strings.EqualFold(prefix, "exec:") && !strings.Contains(path, "/") {
		path = "./" + path
	}
	return prefix + path
}

// MapPaths returns a flag's values, with change made to each path in them.
func MapPaths(flag *pflag.Flag, change func(string) string) []string {
	items := slices.Clone(itemsOf(flag))
	for i, item := range items {
		items[i] = withPath(flag, item, change)
	}
	return items
}

// resolve makes a path that is written in file relative to that.
func resolve(flag *pflag.Flag, value, file string) string {
	return withPath(flag, value, func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		dir, _ := filepath.Abs(filepath.Dir(file))
		return filepath.Join(dir, path)
	})
}

func itemsOf(flag *pflag.Flag) []string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}

// checkPrivate leaves a file that is missing to whoever reads it. A group may read one, as a service's does.
func (s *Settings) checkPrivate(flag *pflag.Flag) {
	isChain := strings.HasSuffix(flag.Name, "-cert")
	if !IsPrivate(flag) && !isChain {
		return
	}
	for _, value := range itemsOf(flag) {
		path := pathIn(flag, value)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Mode()&0o006 == 0 {
			continue
		} else if isChain {
			if pem, _, _ := readText(path, MaxFile); !strings.Contains(pem, "PRIVATE KEY") {
				continue
			}
		}
		text := flag.Name + ": " + path + " holds a secret, and is open to every user of this host: run `chmod o-rw` on it"
		if s.File == nil {
			s.Warnings = append(s.Warnings, text)
		} else {
			s.fail(s.origins[flag.Name], "%s", text)
		}
	}
}
