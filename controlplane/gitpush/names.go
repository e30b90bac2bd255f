package gitpush

import (
	"strings"
	"unicode/utf8"

	"hutch.dev/hutch/internal/tree"
)

// refused reports whether git's fsck would refuse a tree for having e, or a directory that e is in.
func refused(e tree.Entry) bool {
	for rest, more := e.Path, true; more; {
		var name string
		name, rest, more = strings.Cut(rest, "/")
		kind := e.Type
		if more {
			kind = tree.Directory
		}
		if refusedName(name, kind) {
			return true
		}
	}
	return false
}

// refusedName judges a name as each filesystem that git cares about would read it.
func refusedName(name string, kind tree.Type) bool {
	if !strings.ContainsAny(name, "gG~") {
		return false
	}
	spellings := []string{onHFS(name)}
	for part := range strings.SplitSeq(name, `\`) {
		spellings = append(spellings, onNTFS(part))
	}
	for _, s := range spellings {
		if s == ".git" || s == "git~1" ||
			kind != tree.File && (s == ".gitmodules" || shortFor(s, "gitmod", "gi7eba")) ||
			kind == tree.Directory && (s == ".gitattributes" || shortFor(s, "gitatt", "gi7d29")) {
			return true
		}
	}
	return false
}

// onHFS drops the code points that HFS+ ignores. To git, a name also ends where it stops being UTF-8.
func onHFS(name string) string {
	var kept []rune
	for _, r := range name {
		if r == utf8.RuneError || r == 0xfffe || r == 0xffff {
			break
		}
		if ignored := 0x200c <= r && r <= 0x200f || 0x202a <= r && r <= 0x202e || 0x206a <= r && r <= 0x206f || r == 0xfeff; !ignored {
			kept = append(kept, r)
		}
	}
	return strings.ToLower(string(kept))
}

// onNTFS drops the name of a stream, and the dots and spaces before that.
func onNTFS(name string) string {
	name, _, _ = strings.Cut(name, ":")
	return strings.ToLower(strings.TrimRight(name, ". "))
}

// shortFor reports whether name is an 8.3 name that NTFS gives a file: from its start, or else from its hash.
func shortFor(name, start, hashed string) bool {
	stem, number, _ := strings.Cut(name, "~")
	if len(name) != 8 || number == "" || number[0] == '0' || strings.Trim(number, "0123456789") != "" {
		return false
	}
	return stem == start && number <= "4" || strings.HasPrefix(hashed, stem)
}
