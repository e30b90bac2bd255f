package netpolicy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Request is what HTTP rules see of one.
type Request struct {
	// Methods are its own, and any that it asks the server to take it for.
	Methods []string
	// Path is as it was sent, with its escapes.
	Path string
}

// httpRule allows some requests to a host: [METHOD[,METHOD]] HOST[:PORTS][/PATH].
type httpRule struct {
	text    string
	methods []string // None means any.
	host    Entry
	// A path must match in both of its readings.
	strict, loose *regexp.Regexp
}

var methodName = regexp.MustCompile(`^[A-Z][A-Z-]*$`)

func parseHTTPRule(text string) (r httpRule, err error) {
	fields := strings.Fields(strings.ReplaceAll(trim(text), ", ", ","))
	if len(fields) == 0 || len(fields) > 2 {
		return r, errors.New(`write it as "GET,POST api.example.com/v1/**"`)
	}
	place := fields[len(fields)-1]
	if _, rest, isURL := strings.Cut(place, "://"); isURL {
		return r, fmt.Errorf("it is a URL; write it as %q", strings.Join(append(fields[:len(fields)-1], rest), " "))
	}
	if len(fields) == 2 && fields[0] != "*" {
		r.methods = slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToUpper(fields[0]), ",")))
		if slices.ContainsFunc(r.methods, func(m string) bool { return !methodName.MatchString(m) }) {
			return r, errors.New("methods are written as GET or GET,POST")
		}
		r.text = strings.Join(r.methods, ",") + " "
	}
	host, path, hasPath := strings.Cut(place, "/")
	if r.host, err = ParseEntry(host); err != nil {
		return r, err
	} else if r.host.name == "" {
		return r, errors.New("an HTTP rule is for a name, not an address")
	} else if strings.ContainsAny(path, "?#") {
		return r, errors.New("an HTTP rule judges the path, and not the query")
	}
	if !hasPath {
		path = "**"
	}
	path = NormalPath("/" + path)
	r.text += r.host.String() + path
	r.strict, r.loose = glob(path), glob(LoosePath(path))
	return r, nil
}

// glob compiles a path in which * is any text within a segment, and ** any text at all. /a/** matches /a too.
func glob(pattern string) *regexp.Regexp {
	pattern, tree := strings.CutSuffix(pattern, "/**")
	expression := strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`).Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD")))
	if tree {
		expression += `(/.*)?`
	}
	return regexp.MustCompile(`(?s)^` + expression + `$`)
}

func (r httpRule) allows(t Target, method, strict, loose string) bool {
	return r.host.Allows(t) && (r.methods == nil || slices.Contains(r.methods, method)) && r.strict.MatchString(strict) && r.loose.MatchString(loose)
}
