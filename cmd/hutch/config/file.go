package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hutch.dev/hutch/internal/nearest"
)

const (
	// Version is that of the file's format.
	Version = 1
	// MaxFile bounds the configuration file.
	MaxFile = 256 << 10
	// MaxSecret bounds a secret's.
	MaxSecret = 64 << 10
)

// The file's sections.
const (
	Serve = "serve"
	Node  = "node"
	Admin = "admin"
)

var topKeys = []string{"version", Serve, Node, Admin}

// File is a configuration file whose values have not been looked at yet.
type File struct {
	Path     string
	sections map[string][]entry
	problems []problem
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// Has reports whether the file has a section.
func (f *File) Has(section string) bool {
	_, ok := f.sections[section]
	return ok
}

// Read fails only if nothing can be made of the file. Load reports its other problems.
func Read(path string) (*File, error) {
	text, info, err := readText(path, MaxFile)
	if err != nil {
		return nil, fmt.Errorf("the configuration file %s: %w", path, err)
	}
	f, err := Parse(path, text)
	if err == nil && info.Mode().IsRegular() && info.Mode()&0o002 != 0 {
		f.fail(0, "anyone on this host can change it: run `chmod o-w` on it")
	}
	return f, err
}

// readText returns a file in UTF-8. Its errors don't have the path.
func readText(path string, most int64) (_ string, _ os.FileInfo, err error) {
	defer func() {
		if e, ok := errors.AsType[*os.PathError](err); ok {
			err = e.Err
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, most+1))
	if err != nil {
		return "", nil, err
	} else if int64(len(data)) > most {
		return "", nil, fmt.Errorf("it is longer than the limit of %d KiB", most>>10)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(data), info, err
}

// Parse is Read for a file's text.
func Parse(path, text string) (*File, error) {
	f := &File{Path: path, sections: map[string][]entry{}}
	root, err := f.decode(text)
	if err != nil {
		return nil, err
	}
	versioned := false
	for _, e := range f.entries(root) {
		switch {
		case e.key == "version":
			// The rest may mean something else.
			if versioned = true; strings.TrimSpace(e.value.Value) != strconv.Itoa(Version) {
				return nil, f.at(e.line, "the version is %.20q, and this Hutch reads %d", e.value.Value, Version)
			}
		case !slices.Contains(topKeys, e.key):
			f.fail(e.line, "there is no section %.60q%s: settings go under serve:, node: or admin:, indented", e.key, nearest.Suggestion(e.key, topKeys))
		case e.value.Kind != yaml.MappingNode && !isNull(e.value):
			f.fail(e.line, "%s has settings under it, each on a line of the form `name: value`", e.key)
		default:
			f.sections[e.key] = f.entries(e.value)
		}
	}
	if !versioned {
		f.fail(1, "start the file with `version: %d`", Version)
	}
	return f, nil
}

func (f *File) at(line int, format string, args ...any) problem {
	return problem{origin{file: f.Path, line: line}, fmt.Sprintf(format, args...)}
}

func (f *File) fail(line int, format string, args ...any) {
	f.problems = append(f.problems, f.at(line, format, args...))
}

var (
	syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// slips are causes that YAML's own errors don't name. It takes the last for part of a word.
	slips = []struct {
		pattern *regexp.Regexp
		what    string
	}{
		{regexp.MustCompile("^```"), "is a Markdown fence"},
		{regexp.MustCompile(`^ *\t\s*[^\s#]`), "is indented with a tab: use spaces"},
		{regexp.MustCompile(`^[^#]*\x{A0}`), "has a no-break space: use a plain one"},
		{regexp.MustCompile(`^[^#"']*[\s\[][“”‘’]`), "has curly quotes: use straight ones"},
	}
)

// decode returns the mapping that is the text's one document.
func (f *File) decode(text string) (root *yaml.Node, err error) {
	var wrong []error
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' }) {
			return nil, f.at(i+1, "it is not UTF-8 text: save the file as UTF-8")
		}
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				wrong = append(wrong, f.at(i+1, "this line %s", slip.what))
			}
		}
	}
	if wrong != nil {
		return nil, errors.Join(wrong...)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, f.at(1, "the file is empty: start it with `version: %d`", Version)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			line, _ := strconv.Atoi(syntaxLine.ReplaceAllString(syntaxLine.FindString(err.Error()), "$1"))
			return nil, f.at(line, `%.200s. Put quotes around a value that starts with [ or *, ends in ":" or has ": " in it`, syntaxLine.ReplaceAllString(err.Error(), ""))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, f.at(document.Line, "a second document starts here, and a configuration is one")
		case document.Content[0].Kind != yaml.MappingNode:
			return nil, f.at(document.Content[0].Line, "this is no configuration, which starts with `version: %d`", Version)
		default:
			root = document.Content[0]
		}
	}
}

// entries returns a mapping's, less those that are repeated.
func (f *File) entries(mapping *yaml.Node) (all []entry) {
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := entry{spelt(follow(pair[0]).Value), pair[0].Line, follow(pair[1])}
		if first, repeated := seen[e.key]; repeated {
			f.fail(e.line, "%.60q is given twice, first on line %d", e.key, first)
			continue
		}
		seen[e.key], all = e.line, append(all, e)
	}
	return all
}

// spelt returns a key, or the end of a variable's name, as a flag's name.
func spelt(key string) string {
	// An alias could otherwise have a long one copied for each line.
	key = key[:min(len(key), 200)]
	return strings.TrimLeft(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-"), "-")
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
