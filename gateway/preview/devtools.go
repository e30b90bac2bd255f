package preview

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

// debuggerAddress is that one field. A link's token must get into no other: pages choose their titles and URLs, and the front end's is a third party's.
var debuggerAddress = regexp.MustCompile(`("webSocketDebuggerUrl":\s*")ws://localhost:9222(/[\w/.-]*)`)

// mendDevTools makes the addresses in DevTools' lists lead through the preview, as its clients connect to them as they are.
func (v *visit) mendDevTools(res *http.Response) error {
	if v.route.Port != controlplane.DevToolsPort || !strings.HasPrefix(v.in.URL.Path, "/json") || res.StatusCode != http.StatusOK || v.in.Method == http.MethodHead {
		return nil
	}
	defer res.Body.Close()
	list, err := io.ReadAll(http.MaxBytesReader(nil, res.Body, limits.DevToolsList))
	if err != nil {
		return err
	}
	// Each grows by a name and a token.
	if len(debuggerAddress.FindAllIndex(list, limits.DevToolsPages+1)) > limits.DevToolsPages {
		return fault.New(fault.AppFailed, "DevTools lists over %d pages", limits.DevToolsPages)
	}
	public := "${1}ws" + strings.TrimPrefix(v.route.Origin, "http") + "${2}"
	if controlplane.IsLink(v.link) {
		public += "?" + controlplane.LinkParameter + "=" + url.QueryEscape(v.link)
	}
	list = debuggerAddress.ReplaceAll(list, []byte(public))
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(list)), int64(len(list))
	res.Header.Set("Content-Length", strconv.Itoa(len(list)))
	return nil
}
