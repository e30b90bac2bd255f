package netpolicy

import (
	"fmt"
	"strconv"
	"strings"
)

// NormalPath returns an escaped path as RFC 3986 normalises it, without dot segments or needless escapes.
// It is the form that is judged, and so the one to send on.
func NormalPath(path string) string {
	var out strings.Builder
	for i := 0; i < len(path); i++ {
		c, escaped := path[i], false
		if value, ok := escapeAt(path[i:]); ok {
			c, escaped, i = value, true, i+2
		}
		unreserved := 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
		if unreserved || !escaped && strings.IndexByte("/!$&'()*+,;=:@", c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return resolveDots(strings.Split(strings.TrimPrefix(out.String(), "/"), "/"))
}

// LoosePath reads a path as the most lenient server would: decoded for as long as it has escapes, with backslashes
// for slashes, and without parameters or empty segments.
func LoosePath(path string) string {
	var decoded []byte
	for i := range len(path) {
		for decoded = append(decoded, path[i]); len(decoded) >= 3; {
			value, ok := escapeAt(string(decoded[len(decoded)-3:]))
			if !ok {
				break
			}
			decoded = append(decoded[:len(decoded)-3], value)
		}
	}
	var segments []string
	for segment := range strings.SplitSeq(strings.ReplaceAll(string(decoded), `\`, "/"), "/") {
		if end := strings.IndexAny(segment, ";\x00"); end >= 0 {
			segment = segment[:end]
		}
		if n := len(segments) - 1; n >= 0 && segments[n] == "" {
			segments = segments[:n]
		}
		segments = append(segments, strings.TrimSpace(segment))
	}
	return resolveDots(segments)
}

func escapeAt(text string) (byte, bool) {
	if len(text) < 3 || text[0] != '%' {
		return 0, false
	}
	value, err := strconv.ParseUint(text[1:3], 16, 8)
	return byte(value), err == nil
}

func resolveDots(segments []string) string {
	var kept []string
	for i, segment := range segments {
		if segment == ".." {
			kept = kept[:max(len(kept)-1, 0)]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
