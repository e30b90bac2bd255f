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
	"hutch.dev/hutch/internal/limits"
)

var debuggerAddress = regexp.MustCompile(`ws(://|=)localhost:9222(/[\w/.-]*)`)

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
	scheme, host, _ := strings.Cut(strings.Replace(v.route.Origin, "http", "ws", 1), "://")
	public := scheme + "${1}" + host + "${2}"
	if controlplane.IsLink(v.link) {
		public += "?" + controlplane.LinkParameter + "=" + url.QueryEscape(v.link)
	}
	list = debuggerAddress.ReplaceAll(list, []byte(public))
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(list)), int64(len(list))
	res.Header.Set("Content-Length", strconv.Itoa(len(list)))
	return nil
}
