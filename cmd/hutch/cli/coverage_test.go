package cli

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const (
	ownPackage = "hutch.dev/hutch/cmd/hutch/cli"
	sdkPackage = "hutch.dev/hutch/sdk/go"
)

// routes are the plain ones, each with the SDK's method for it.
var routes = map[string]string{
	"GET /v1/sandboxes/{id}/file": "Files.Open", "PUT /v1/sandboxes/{id}/file": "Files.Write",
	"GET /v1/sandboxes/{id}/tree": "Files.DownloadTree", "PUT /v1/sandboxes/{id}/tree": "Files.UploadTree",
	"GET /v1/workspaces/{id}/file": "Client.ReadRevisionFile", "POST /v1/uploads": "Client.upload", "GET /v1/templates/{id}/archive": "Client.ExportTemplate",
	"GET /v1/audit/export": "Client.ExportAudit", "GET /v1/usage.csv": "Client.ExportUsage", "GET /v1/usage/metrics": "Client.ExportUsageTotals",
	"GET /v1/sandboxes/{id}/ports/{port}": "Sandbox.Dial", "GET /v1/sandboxes/{id}/ssh": "Sandbox.DialSSH", "GET /v1/sandboxes/{id}/ssh/host-key": "Sandbox.SSHHostKey",
}

// doneOtherwise are the calls whose work a command does in another way.
var doneOtherwise = map[string]string{
	"ProcessService.Exec":                  "`hutch exec` streams",
	"PolicyService.CheckPolicy":            "`hutch policy check` has the same parser, and needs no server",
	"PolicyService.ListStarterPolicies":    "`hutch policy starter` has the same texts, and needs no server",
	"POST /v1/sandboxes/{id}/tools/{name}": "`hutch mcp` has the same tools",
	"POST /v1/nodes/join":                  "only `hutch node` calls it",
	"POST /v1/stripe/webhook":              "only Stripe calls it",
}

func TestEveryCallOfTheAPIHasACommand(t *testing.T) {
	reached := reachedFrom(t, ownPackage+".Root", ownPackage+".WithoutServer")
	check := func(call string, has bool) {
		if _, excused := doneOtherwise[call]; has == excused {
			t.Errorf("%s: a command makes it: %t; doneOtherwise has it: %t", call, has, excused)
		}
	}
	methods := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("hutch.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods++
				name, method := string(service.Name()), string(service.Methods().Get(j).Name())
				check(name+"."+method, reached["hutch.dev/hutch/proto/hutch/v1/hutchv1connect."+name+"Client."+method])
			}
		}
		return true
	})
	reference, err := os.ReadFile("../../../proto/routes.yaml")
	listed := regexp.MustCompile(`- route: (\w+ /v1/\S+)`).FindAllStringSubmatch(string(reference), -1)
	if err != nil || methods == 0 || len(listed) < len(routes) {
		t.Fatalf("found %d methods and %d routes: %v", methods, len(listed), err)
	}
	for _, route := range listed {
		check(route[1], reached[sdkPackage+"."+routes[route[1]]])
	}
}

// reachedFrom returns the functions that some lead to, through this package and the SDK.
func reachedFrom(t *testing.T, roots ...string) map[string]bool {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-trimpath", "-export", "-deps", "-f",
		"{{.ImportPath}}\t{{.Export}}{{range .GoFiles}}\t{{$.Dir}}/{{.}}{{end}}", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	// Of each package: its export data, and then its sources.
	files := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		files[fields[0]] = fields[1:]
	}
	set, uses := token.NewFileSet(), map[string][]string{}
	config := types.Config{Importer: importer.ForCompiler(set, "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path][0]) })}
	name := func(f *types.Func) string {
		return strings.NewReplacer("(", "", ")", "", "*", "").Replace(f.Origin().FullName())
	}
	for _, path := range []string{ownPackage, sdkPackage} {
		var sources []*ast.File
		for _, file := range files[path][1:] {
			source, err := parser.ParseFile(set, file, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, source)
		}
		info := &types.Info{Uses: map[*ast.Ident]types.Object{}, Defs: map[*ast.Ident]types.Object{}}
		if _, err := config.Check(path, set, sources, info); err != nil {
			t.Fatal(err)
		}
		for _, source := range sources {
			for _, declaration := range source.Decls {
				function, ok := declaration.(*ast.FuncDecl)
				if !ok {
					continue
				}
				user := name(info.Defs[function.Name].(*types.Func))
				for node := range ast.Preorder(function) {
					identifier, _ := node.(*ast.Ident)
					if used, ok := info.Uses[identifier].(*types.Func); ok {
						uses[user] = append(uses[user], name(used))
					}
				}
			}
		}
	}
	reached := map[string]bool{}
	for next := slices.Clone(roots); len(next) > 0; next = next[1:] {
		if !reached[next[0]] {
			reached[next[0]], next = true, append(next, uses[next[0]]...)
		}
	}
	return reached
}
