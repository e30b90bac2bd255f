package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	manual "hutch.dev/hutch"
	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/gateway"
)

// e2e/python/test_reference.py reads these.
func init() {
	openRoutes = append(openRoutes, "GET /llms.txt", "GET /openapi.json", "GET /docs/{page}", "GET /docs/reference/{page}")
}

// The matrix proves each route's permission, and so the reference's.
func TestTheReferenceHasEveryRouteAndItsPermission(t *testing.T) {
	var document struct {
		Paths map[string]map[string]struct {
			Permission string `json:"x-permission"`
		}
	}
	OK(t, json.Unmarshal(Must(manual.Manual.ReadFile("docs/reference/openapi.json")), &document))
	var documented []string
	for path, operations := range document.Paths {
		for method, operation := range operations {
			name := strings.ToUpper(method) + " " + path
			documented = append(documented, name)
			r, guarded := apiRoutes[name]
			wanted := []string{"`" + r.needs + "`"}
			if r.needs == "" || r.needs == "org.read" {
				wanted[0] = "Any "
			}
			if r.also != "" {
				wanted = append(wanted, "`"+r.also+"`")
			}
			for _, want := range wanted {
				if guarded && !strings.Contains(operation.Permission, want) {
					t.Errorf("%s: proto/routes.yaml says %q, without %q", name, operation.Permission, want)
				}
			}
		}
	}

	router := chi.NewRouter()
	gateway.Mount(router, nil, nil)
	served := []string{"GET /healthz", "GET /readyz"}
	OK(t, chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if !strings.HasSuffix(path, "/*") {
			served = append(served, method+" "+path)
		}
		return nil
	}))
	for _, name := range slices.Concat(served, documented) {
		if is, said := slices.Contains(served, name), slices.Contains(documented, name); is != said {
			t.Errorf("%s: served is %t, but in proto/routes.yaml is %t", name, is, said)
		}
	}
}
