package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

//go:embed static
var static embed.FS

type staticFile struct {
	content []byte
	hash    string
	zipped  func() []byte
	// library marks another project's file, which `./task build` has put in static/lib.
	library bool
}

// staticFiles are by their base names.
var staticFiles = sync.OnceValue(func() map[string]staticFile {
	files := map[string]staticFile{}
	_ = fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, _ error) error {
		if content, err := static.ReadFile(name); err == nil {
			sum := sha256.Sum256(content)
			files[entry.Name()] = staticFile{
				content: content, hash: hex.EncodeToString(sum[:8]), library: path.Dir(name) == "static/lib",
				zipped: sync.OnceValue(func() []byte { return gzipped(content) }),
			}
		}
		return nil
	})
	return files
})

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

// HasAsset reports whether a static file is in this binary. A plain `go build` has no libraries.
func HasAsset(name string) bool {
	_, ok := staticFiles()[name]
	return ok
}

func assetURL(name string) string { return "/static/" + name + "?v=" + staticFiles()[name].hash }

// ServeStatic serves a static file. Browsers keep it for good if its address has its hash.
func ServeStatic(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	file, ok := staticFiles()[name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	header, content := w.Header(), file.content
	header.Set("Cache-Control", "no-cache")
	if r.URL.Query().Get("v") == file.hash {
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	header.Set("Etag", `W/"`+file.hash+`"`)
	header.Set("Vary", "Accept-Encoding")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Type", "text/plain; charset=utf-8")
	if kind := mime.TypeByExtension(path.Ext(name)); kind != "" {
		header.Set("Content-Type", kind)
	}
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		content = file.zipped()
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
