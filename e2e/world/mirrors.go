package world

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var mirrors = map[string]bool{"pypi.org": true, "files.pythonhosted.org": true, "registry.npmjs.org": true, "github.com": true}

// addMirrors serves stand-ins: the wheel cowsay, the npm package greet, and the repository /acme/app.git.
// Under /private/, each wants an Authorization header that is not a placeholder's.
func (w *World) addMirrors(mux *http.ServeMux) error {
	both := func(host, path string, serve http.Handler) {
		mux.Handle(host+path, serve)
		mux.Handle(host+"/private"+path, http.StripPrefix("/private", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			if given := r.Header.Get("Authorization"); given == "" || strings.Contains(given+user+password, "hutch_secret_") {
				out.Header().Set("WWW-Authenticate", `Basic realm="private"`)
				out.WriteHeader(http.StatusUnauthorized)
				return
			}
			serve.ServeHTTP(out, r)
		})))
	}
	content := func(kind string, body []byte) http.HandlerFunc {
		return func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Type", kind)
			_, _ = out.Write(body)
		}
	}
	wheel, tarball := wheel(), tarball()
	const wheelName = "cowsay-1.0-py3-none-any.whl"
	both("pypi.org", "/simple/cowsay/", content("text/html",
		fmt.Appendf(nil, `<!DOCTYPE html><a href="https://files.pythonhosted.org/%s#sha256=%x">%[1]s</a>`, wheelName, sha256.Sum256(wheel))))
	both("files.pythonhosted.org", "/"+wheelName, content("application/zip", wheel))
	both("registry.npmjs.org", "/greet", content("application/json", fmt.Appendf(nil, `{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
		{"name": "greet", "version": "1.0.0", "dist": {"tarball": "https://registry.npmjs.org/greet.tgz", "shasum": "%x"}}}}`, sha1.Sum(tarball))))
	both("registry.npmjs.org", "/greet.tgz", content("application/gzip", tarball))

	git, err := exec.LookPath("git")
	if err != nil {
		return fmt.Errorf("%w: `./task test` installs it", err)
	}
	env := []string{"GIT_PROJECT_ROOT=" + w.Dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"}
	create := sync.OnceValue(func() error {
		cmd := exec.CommandContext(w.ctx, "sh", "-ec", `git init -q acme/app.git; cd acme/app.git; echo from git >file; git add file
			git config http.receivepack true; git config receive.fsckObjects true
			git -c user.name=test -c user.email=test@example.com commit -qm first`)
		cmd.Dir, cmd.Env = w.Dir, append(env, "PATH="+filepath.Dir(git))
		return cmd.Run()
	})
	both("github.com", "/acme/", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if err := create(); err != nil {
			http.Error(out, err.Error(), http.StatusInternalServerError)
			return
		}
		// A repository whose name says so shows its refs to anyone, and wants credentials only for the push itself.
		if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "asks-late") && r.Header.Get("Authorization") == "" {
			out.Header().Set("WWW-Authenticate", `Basic realm="late"`)
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI can't take a body of unknown length.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env}).ServeHTTP(out, r)
	}))
	return nil
}

// These two write to memory, and can't fail.

func wheel() []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range map[string]string{
		"cowsay.py":                     `WORD = "from pip"`,
		"cowsay-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: cowsay\nVersion: 1.0\n",
		"cowsay-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"cowsay-1.0.dist-info/RECORD":   "",
	} {
		file, _ := archive.Create(name)
		_, _ = file.Write([]byte(text))
	}
	_ = archive.Close()
	return out.Bytes()
}

func tarball() []byte {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for name, text := range map[string]string{"package.json": `{"name": "greet", "version": "1.0.0"}`, "index.js": `module.exports = "from npm"`} {
		_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))})
		_, _ = archive.Write([]byte(text))
	}
	_ = archive.Close()
	_ = compressed.Close()
	return out.Bytes()
}
