package images

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "hutch.dev/hutch/e2e/harness"
	. "hutch.dev/hutch/e2e/registry"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestContainersObeyTheirSandboxsRules(t *testing.T) {
	options := hutch.Options{Template: "docker", Network: &hutch.Rules{Allow: []string{"allowed.test"}}, MemoryMiB: 1024}
	if !slices.Contains(Must(dev.Client.Placement(t.Context())).NodeKinds[0].Capabilities, "docker") {
		Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), options)), "capability_unavailable").Text(), "firecracker")
		Contains(t, refusedBuild(t, hutch.Build{Dockerfile: "FROM docker"}, "capability_unavailable"), "line 1: ")
		asking := push(t, v1.Config{Labels: map[string]string{"dev.hutch.docker": "true"}}, Busybox())
		Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Image: asking})), "capability_unavailable")
		return
	}
	// What Hutch exports, Docker loads.
	built, _ := build(t, hutch.Build{Dockerfile: "FROM $BUSYBOX\nCOPY <<END /tmp/note\nbuilt\nEND"})
	var archive bytes.Buffer
	OK(t, dev.Client.ExportTemplate(t.Context(), built.Name, &archive))
	options.Timeout = 3 * time.Hour
	sb := Create(t, dev.Client, options)
	Must(sb.Files.Write(t.Context(), "image.tar", &archive, 0))
	Contains(t, Sh(t, sb, "docker load --input image.tar; docker info --format '{{.Driver}} {{.CgroupVersion}}'"), built.Name, "overlay2 2")

	const probe = ` sh -c 'cat /tmp/note; stat -c %a /tmp; wget -qO- http://allowed.test/in; echo; wget -qO- http://denied.test/in || wget -qO- http://203.0.113.10/in'`
	for _, flags := range []string{"", "--privileged --network host "} {
		result := Exec(t, sb, hutch.Shell("docker run --rm "+flags+built.Name+probe))
		var denied []string
		for _, d := range result.Exit.Denials {
			denied = append(denied, d.Host)
		}
		Equal(t, "what a container got", string(result.Stdout), "built\n1777\nGET allowed.test/in\n")
		Contains(t, strings.Join(denied, " ")+" "+string(result.Stderr), "denied.test", "203.0.113.10")
		Equal(t, "denials", len(denied) >= 2, true)
	}
	Equal(t, "requests that got out", len(outside.Seen("denied.test"))+len(outside.Seen("203.0.113.10/in")), 0)
	Must(sb.ChangeNetwork(t.Context(), &hutch.Rules{Allow: []string{"denied.test"}}, nil))
	Contains(t, Sh(t, sb, "docker run --rm "+built.Name+probe), "GET denied.test/in")
}
