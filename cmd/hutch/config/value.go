package config

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"hutch.dev/hutch/internal/span"
)

// password matches that of a URL, and of a PostgreSQL connection string.
var password = regexp.MustCompile(`(?i)(://[^/@:\s]*:)\S+(@)|(\bpassword=)[^&\s]+`)

func fromNode(n *yaml.Node, at origin) (given, error) {
	value, nodes, size := given{origin: at}, []*yaml.Node{n}, 0
	switch {
	case isNull(n):
		return value, errors.New("has no value: give it one, or take the line out")
	case n.Kind == yaml.SequenceNode:
		value.shape, nodes = "a list", n.Content
	case n.Kind == yaml.MappingNode:
		value.shape, nodes = "a mapping", n.Content
	}
	for _, item := range nodes {
		item = follow(item)
		switch size += len(item.Value); {
		case size > MaxFile:
			return value, errors.New("is too long, with its aliases written out")
		case item.Kind != yaml.ScalarNode || isNull(item):
			return value, errors.New(`has an item that is not one value: put quotes around one that has ": " in it`)
		case item.Style&yaml.TaggedStyle != 0 && item.Tag != "!!str":
			return value, errors.New("starts with !, which YAML drops: put quotes around it")
		case HasPassword(item.Value):
			return value, errors.New("has a password in it, and no secret is written here: put it in a file of its own, which a setting that ends in -file names")
		}
		value.items = append(value.items, strings.TrimSpace(item.Value))
	}
	if n.Kind == yaml.MappingNode {
		var pairs []string
		for pair := range slices.Chunk(value.items, 2) {
			pairs = append(pairs, pair[0]+"="+pair[1])
		}
		value.items = pairs
	}
	return value, nil
}

// MarkWord has letter case not matter in a flag's values.
func MarkWord(flag *pflag.Flag) { annotate(flag, wordKey) }

// set's errors are to follow the setting's name.
func (s *Settings) set(flag *pflag.Flag, value given) (err error) {
	list, isList := flag.Value.(pflag.SliceValue)
	takesPairs := strings.Contains(flag.Value.Type(), "=") || strings.HasPrefix(flag.Value.Type(), "stringTo")
	switch many := isList || takesPairs; {
	case value.shape != "" && !many, value.shape == "a mapping" && !takesPairs:
		return fmt.Errorf("is %s, and takes %s", value.shape, Kind(flag))
	case many && value.shape == "" && (value.variable != "" || strings.HasSuffix(flag.Value.Type(), "Slice")):
		if value.items, err = split(value.items[0]); err != nil {
			return err
		}
	case many && value.shape == "" && value.items[0] == "":
		value.items = nil
	}
	for i, item := range value.items {
		if _, isWord := flag.Annotations[wordKey]; isWord {
			item = strings.ToLower(item)
		}
		if value.items[i] = strings.TrimSpace(item); value.file != "" {
			value.items[i] = resolve(flag, value.items[i], value.file)
		}
	}
	if isList {
		err = list.Replace(value.items)
	} else if takesPairs {
		for _, item := range value.items {
			err = errors.Join(err, flag.Value.Set(item))
		}
	} else {
		return setOne(flag, value.items[0])
	}
	if err != nil {
		return fmt.Errorf("is wrong: %w", err)
	}
	flag.Changed = true
	return nil
}

// split takes commas as the command line does.
func split(text string) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(strings.TrimSpace(text), "\n", ",")))
	reader.TrimLeadingSpace = true
	items, err := reader.Read()
	if err != nil {
		return nil, errors.New("is not a list with commas between its items")
	}
	return items, nil
}

var (
	truths = map[string]string{"true": "true", "yes": "true", "on": "true", "1": "true", "false": "false", "no": "false", "off": "false", "0": "false"}
	// exponent is how Helm writes a million or more.
	exponent = regexp.MustCompile(`^\d(\.\d+)?e\+\d\d$`)
)

func setOne(flag *pflag.Flag, text string) error {
	kind, plain := flag.Value.Type(), text
	switch {
	case kind == "bool":
		plain = truths[strings.ToLower(text)]
	case kind == "duration":
		if d, err := span.Parse(strings.ReplaceAll(strings.ToLower(text), " ", "")); err == nil {
			plain = d.String()
		}
	case isWhole(kind) && exponent.MatchString(text):
		n, _ := strconv.ParseFloat(text, 64)
		plain = strconv.FormatFloat(n, 'f', -1, 64)
	case isWhole(kind):
		// pflag would take 010 for eight.
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			plain = strconv.FormatInt(n, 10)
		}
	}
	err := flag.Value.Set(plain)
	if flag.Changed = err == nil; err == nil {
		return nil
	}
	// A failure may have changed it.
	_ = flag.Value.Set(flag.DefValue)
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("is %.40q, which is too large", text)
	} else if Kind(flag) == textKind {
		return fmt.Errorf("is %.40q: %w", hidePassword(text), err)
	}
	return fmt.Errorf("is %.40q, and takes %s", hidePassword(text), Kind(flag))
}

func isWhole(kind string) bool {
	return strings.HasPrefix(strings.TrimPrefix(kind, "u"), "int") && !strings.HasSuffix(kind, "Slice")
}

const textKind = "text"

// Kind says in words what a setting takes.
func Kind(flag *pflag.Flag) string {
	_, isList := flag.Value.(pflag.SliceValue)
	switch kind := flag.Value.Type(); {
	case isList:
		return "a list"
	case kind == "bool":
		return "true or false"
	case kind == "duration":
		return "a time such as 30s or 5m"
	case isWhole(kind) && kind[0] == 'u':
		return "a whole number from 0"
	case isWhole(kind):
		return "a whole number"
	case strings.HasPrefix(kind, "float"):
		return "a number"
	case strings.Contains(kind, "=") || strings.HasPrefix(kind, "stringTo"):
		return "a mapping"
	case isPath(flag) && len(flag.Annotations[pathKey]) == 0:
		return "a path"
	}
	return textKind
}

// HasPassword reports whether a URL has one.
func HasPassword(text string) bool { return password.MatchString(text) }

func hidePassword(text string) string { return password.ReplaceAllString(text, "$1$3[secret]$2") }
