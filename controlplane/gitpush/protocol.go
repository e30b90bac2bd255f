package gitpush

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// The two exchanges are as in gitprotocol-http(5) and gitprotocol-pack(5).
const (
	maxAdvertisement = 64 * limits.MiB
	maxReport        = limits.MiB
	heads            = "refs/heads/"
	sideBand         = "side-band-64k"
)

// advertisement is what is kept of a remote's.
type advertisement struct {
	tips         map[string]id
	capabilities []string
}

// discover returns the tips of those branches that the remote has.
func (r *remote) discover(ctx context.Context, branches ...string) (*advertisement, error) {
	body, err := r.request(ctx, "/info/refs?service="+service, nil, "advertisement")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	bounded := &io.LimitedReader{R: body, N: maxAdvertisement}
	lines, a := pktline.NewScanner(bufio.NewReader(bounded)), &advertisement{tips: map[string]id{}}
	text := func() string { return strings.TrimSuffix(string(lines.Bytes()), "\n") }
	if !lines.Scan() || text() != "# service="+service || !lines.Scan() || len(lines.Bytes()) > 0 {
		return nil, r.broken(ctx, lines.Err())
	}
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return a, r.checkCapabilities(a)
		}
		line, capabilities, first := strings.Cut(text(), "\x00")
		if first {
			a.capabilities = strings.Fields(capabilities)
		}
		digits, ref, _ := strings.Cut(line, " ")
		if branch, ok := strings.CutPrefix(ref, heads); ok && slices.Contains(branches, branch) {
			tip, err := hex.DecodeString(digits)
			if err != nil || len(tip) != len(id{}) {
				return nil, cmp.Or(r.checkCapabilities(a), r.broken(ctx, nil))
			}
			a.tips[branch] = id(tip)
		}
	}
	if bounded.N == 0 {
		return nil, fault.New(fault.PushRefused, "%s lists over %d MiB of references", r.url.Host, maxAdvertisement/limits.MiB)
	}
	return nil, r.broken(ctx, lines.Err())
}

func (r *remote) checkCapabilities(a *advertisement) error {
	if slices.ContainsFunc(a.capabilities, func(c string) bool { return strings.HasPrefix(c, "object-format=") && c != "object-format=sha1" }) {
		return fault.New(fault.PushRefused, "the repository at %s doesn't name objects by SHA-1, the only format that Hutch pushes", r.url.Host)
	} else if !slices.Contains(a.capabilities, "report-status") {
		return fault.New(fault.PushRefused, "%s would not report whether a push succeeded", r.url.Host)
	}
	return nil
}

// update sends a pack, and moves branch to commit if it is still where a says.
func (r *remote) update(ctx context.Context, a *advertisement, branch string, commit id, pack func(context.Context, io.Writer) error) error {
	// The side band brings what hooks say, which is most of why a push is refused.
	asked := slices.DeleteFunc([]string{"report-status", sideBand, "quiet"}, func(c string) bool { return !slices.Contains(a.capabilities, c) })
	packing, stop := context.WithCancel(ctx)
	defer stop()
	upload, to := io.Pipe()
	result := make(chan error, 1)
	go func() {
		out := bufio.NewWriterSize(to, 64*limits.KiB)
		command := pktline.NewEncoder(out)
		err := cmp.Or(command.Encodef("%s %s %s\x00 %s", a.tips[branch], commit, heads+branch, strings.Join(asked, " ")), command.Flush())
		if err = cmp.Or(err, pack(packing, out)); err == nil {
			err = out.Flush()
		}
		result <- err
		to.CloseWithError(err)
	}()
	// The transport can't close it, so a pack that fails before the request has ended is the store's failure.
	body, err := r.request(ctx, "/"+service, io.NopCloser(upload), "result")
	if err == nil {
		defer body.Close()
		err = r.readReport(ctx, body, branch, slices.Contains(asked, sideBand))
	}
	select {
	case packErr := <-result:
		return cmp.Or(packErr, err)
	default:
	}
	stop()
	upload.Close()
	<-result // It has just been stopped.
	return err
}

func (r *remote) readReport(ctx context.Context, body io.Reader, branch string, banded bool) error {
	body = io.LimitReader(body, maxReport)
	var report, words bytes.Buffer
	if banded {
		packets, fatal := pktline.NewScanner(body), false
		for packets.Scan() && len(packets.Bytes()) > 0 {
			if band, data := packets.Bytes()[0], packets.Bytes()[1:]; band == 1 {
				report.Write(data)
			} else {
				words.Write(data)
				fatal = fatal || band == 3
			}
		}
		if packets.Err() != nil {
			return r.broken(ctx, packets.Err())
		} else if fatal {
			return r.said(fault.PushRefused, "refused the push", words.String())
		}
		body = &report
	}
	lines := pktline.NewScanner(body)
	for _, good := range []string{"unpack ok", "ok " + heads + branch} {
		if !lines.Scan() || len(lines.Bytes()) == 0 {
			return r.broken(ctx, lines.Err())
		}
		if line := strings.TrimSuffix(string(lines.Bytes()), "\n"); line != good {
			return r.said(fault.PushRefused, "refused the push", strings.TrimPrefix(line, "ng "+heads+branch+" ")+"\n"+words.String())
		}
	}
	return nil
}
