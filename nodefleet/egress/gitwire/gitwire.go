// Package gitwire reads the start of a git push, and refuses one in git's own words. The format is in gitprotocol-pack(5).
// What a server could read in another way is an error.
package gitwire

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/policy"
)

// Push is what a request to receive-pack asks for. Without refs it is the probe that git sends before a large one.
type Push struct {
	Refs    []policy.Ref
	Options []string

	capabilities []string
}

var (
	errLong    = fmt.Errorf("it updates more than %d refs, or their list is over %d bytes", limits.PushRefs, limits.PushCommands)
	errPacket  = errors.New("it is not in git's pkt-line format")
	errCommand = errors.New("a command is not two object ids and a ref's name")

	command = regexp.MustCompile(`^(?:([0-9a-f]{40}) ([0-9a-f]{40})|([0-9a-f]{64}) ([0-9a-f]{64})) (refs(?:/[^/.\x00-\x20\x7f\\][^/\x00-\x20\x7f\\]*)+)$`)
	shallow = regexp.MustCompile(`^shallow (?:[0-9a-f]{40}|[0-9a-f]{64})\n?$`)
	// signature has no line that starts like a command.
	signature = regexp.MustCompile(`^(?:-----[A-Z ]+-----|[A-Za-z-]+: .*|[A-Za-z0-9+/=]*)$`)
)

// Read reads a body with that Content-Encoding as far as its pack, and a little further.
func Read(body io.Reader, encoding string) (*Push, error) {
	body = io.LimitReader(body, 2*limits.PushCommands)
	switch encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, errors.New("it is not gzip, as it says")
		}
		body = unzipped
	default:
		return nil, errors.New("its encoding is not gzip")
	}
	r, p := &reader{Reader: bufio.NewReader(body)}, &Push{}
	lines, err := r.section()
	if err != nil {
		return nil, err
	}
	next, err := r.Peek(4)
	if ended := len(next) == 0 && errors.Is(err, io.EOF); ended && len(lines) == 0 {
		return p, nil
	} else if !ended && string(next) != "PACK" {
		if p.Options, err = r.section(); err != nil {
			return nil, err
		}
	}
	for i, option := range p.Options {
		if p.Options[i] = strings.TrimSuffix(option, "\n"); !utf8.ValidString(option) || strings.ContainsFunc(p.Options[i], unicode.IsControl) {
			return nil, errors.New("a push option is not text")
		}
	}
	if err := p.takeCommands(lines); err != nil {
		return nil, err
	}
	return p, nil
}

type reader struct {
	*bufio.Reader
	read int
}

// section returns the packets before the next flush.
func (r *reader) section() (lines []string, err error) {
	for {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, errPacket
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err == nil && size == 0 {
			return lines, nil
		} else if err != nil || size < 4 || size > 65520 {
			return nil, errPacket
		} else if r.read += int(size); r.read > limits.PushCommands {
			return nil, errLong
		}
		line := make([]byte, size-4)
		if _, err := io.ReadFull(r, line); err != nil {
			return nil, errPacket
		}
		lines = append(lines, string(line))
	}
}

func (p *Push) takeCommands(lines []string) (err error) {
	for len(lines) > 0 && shallow.MatchString(lines[0]) {
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return errCommand
	}
	first, capabilities, _ := strings.Cut(lines[0], "\x00")
	if lines[0], p.capabilities = first, strings.Fields(capabilities); first == "push-cert" {
		if lines, err = certified(lines[1:]); err != nil {
			return err
		}
	}
	if len(lines) > limits.PushRefs {
		return errLong
	}
	for _, line := range lines {
		m := command.FindStringSubmatch(strings.TrimSuffix(line, "\n"))
		if m == nil || !utf8.ValidString(line) || len(m[5]) > limits.KiB {
			return errCommand
		}
		ref := policy.Ref{Old: m[1] + m[3], New: m[2] + m[4], Name: m[5]}
		ref.Create, ref.Delete = strings.Trim(ref.Old, "0") == "", strings.Trim(ref.New, "0") == ""
		p.Refs = append(p.Refs, ref)
	}
	return nil
}

// certified returns the commands in a push certificate, which git reads as one text however it is cut into packets.
func certified(packets []string) ([]string, error) {
	malformed := errors.New("its certificate is malformed")
	end := slices.Index(packets, "push-cert-end\n")
	if end < 0 || end != len(packets)-1 {
		return nil, malformed
	}
	text := strings.Join(packets[:end], "")
	_, rest, _ := strings.Cut(text, "\n\n")
	commands, signed, found := strings.Cut(rest, "\n-----BEGIN ")
	if !found || strings.Contains(text, "\x00") {
		return nil, malformed
	}
	for line := range strings.SplitSeq("-----BEGIN "+signed, "\n") {
		if !signature.MatchString(line) {
			return nil, malformed
		}
	}
	return strings.Split(commands, "\n"), nil
}

// ResultType is that of what Refusal returns.
const ResultType = "application/x-git-receive-pack-result"

// Refusal returns a response that has git print the reason beside each ref, or false if the client takes none.
func (p *Push) Refusal(reason string) ([]byte, bool) {
	if len(p.Refs) == 0 {
		return nil, true
	} else if !slices.Contains(p.capabilities, "report-status") && !slices.Contains(p.capabilities, "report-status-v2") {
		return nil, false
	}
	reason = fmt.Sprintf("%.2000s", strings.Join(strings.Fields(reason), " "))
	report := packet(nil, "unpack ok\n")
	for _, ref := range p.Refs {
		report = packet(report, "ng "+ref.Name+" "+reason+"\n")
	}
	if report = append(report, flush...); !slices.Contains(p.capabilities, "side-band-64k") {
		return report, true
	}
	var banded bytes.Buffer
	for piece := range slices.Chunk(report, 60_000) {
		banded.Write(packet(nil, "\x01"+string(piece)))
	}
	return append(banded.Bytes(), flush...), true
}

const flush = "0000"

func packet(to []byte, text string) []byte { return fmt.Appendf(to, "%04x%s", len(text)+4, text) }
