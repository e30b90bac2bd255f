package images

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	. "hutch.dev/hutch/e2e/harness"
	. "hutch.dev/hutch/e2e/registry"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

func expect(t *testing.T, sb *hutch.Sandbox, scripts map[string]string) {
	t.Helper()
	for script, want := range scripts {
		Equal(t, script, Sh(t, sb, script), want)
	}
}

func TestARunsChangesBecomeALayer(t *testing.T) {
	Parallel(t)
	built, log := build(t, hutch.Build{Args: map[string]string{"GIVEN": "given", "TYPO": ""}, Dockerfile: `
ARG IMAGE=$BUSYBOX
FROM $IMAGE AS tools
RUN mkdir /out && echo tool >/out/tool && ln /out/tool /out/twin && chown 7:8 /out/tool && echo left >/behind

FROM scratch AS unused
RUN this is never built

FROM $IMAGE
ARG GIVEN=default OWN=arg
ENV OWN=env KEPT="a $GIVEN b"
COPY --from=tools /out /opt/
RUN mkdir -p /a/sub /b/sub /c && touch /a/sub/f /b/sub/f /c/f /gone && echo $GIVEN $OWN $TARGETARCH >/seen
RUN rm /gone && rm -r /a && mkdir /a && touch /a/new && mv /b /moved && chmod 4711 /c/f && mkfifo /pipe && ln -s ../../../../etc /up; \
    (sleep 600; touch /late) & echo streamed
USER app
WORKDIR /work/deep
RUN <<END
id -un >by
pwd >>by
END
`})
	Contains(t, log, "[line 4] RUN mkdir /out", "streamed\n", "No ARG declares the build argument TYPO")
	sb := fromTemplate(t, built.Name)
	// gVisor keeps a FIFO in its own memory.
	Equal(t, "the FIFO is kept", Sh(t, sb, "find / -maxdepth 1 -type p") == "/pipe", testhost.Runtime() != "gvisor")
	expect(t, sb, map[string]string{
		"cat by /seen; echo $KEPT $GIVEN":                         "app\n/work/deep\ngiven env\na given b",
		"stat -c '%h %u %g' /opt/tool /opt/twin /work":            "2 7 8\n2 7 8\n3 1200 1300",
		"find /a /moved | xargs; stat -c %a /c/f":                 "/a /a/new /moved /moved/sub /moved/sub/f\n4711",
		"ls -d /behind /gone /b /late 2>&-; readlink /up":         "/etc",
		"[ $(cat /etc/hostname) = $(hostname) ]; ls /etc | xargs": "group hostname hosts hutch machine-id passwd resolv.conf ssl",
	})
}

func TestCopyAndAddAreAsInDocker(t *testing.T) {
	Parallel(t)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	Must(packer.Write(Archive(Dir("inner").As(0o700, 3, 4), File("inner/f", "unpacked").As(0o600, 3, 4))))
	OK(t, packer.Close())
	dir := directory(t, map[string]string{
		".dockerignore": "\uFEFF# comment\r\n**/*.log\r\n  secret  \r\n!secret/public\r\n",
		"a.txt":         "a", "b.txt": "b", "src/main.py": "main", "src/deep/x.log": "", "src/deep/x.py": "", "src/skip.md": "",
		"secret/key": "", "secret/public": "", "link@": "a.txt", "src/out@": "/etc/passwd", "pack.tgz": packed.String(), "rootfs/lib/new": "",
	})
	base := push(t, v1.Config{WorkingDir: "/w"}, Busybox(), Layer(Dir("usr/lib"), Symlink("lib", "usr/lib")))
	url := "https://files.test/some/file"
	built, _ := build(t, hutch.Build{Dir: dir, Dockerfile: "\uFEFF" + strings.ReplaceAll(`from `+base+`
COPY . /all
COPY a.txt renamed
COPY *.txt nothing-* ./many/
COPY --chown=app --chmod=600 a.txt /new/dir/
COPY --chown=5:staff --chmod=u+x,go-r --exclude=*.md src /tmp
COPY link ../../../b.txt /followed/
COPY --parents src/./deep/*.py /parents/
COPY rootfs/ /
COPY pack.tgz /copied/
ADD pack.tgz a.txt /added/
ADD `+url+` /fetched/
ADD --checksum=sha256:`+fmt.Sprintf("%x", sha256.Sum256([]byte("GET files.test/some/file")))+` `+url+` /checked
ENV WHO=there
COPY <<ONE <<'TWO' /documents/
hello "$WHO"
ONE
$WHO
TWO
`, "\n", "\r\n")})
	expect(t, fromTemplate(t, built.Name), map[string]string{
		"cd /all; find secret src | sort | xargs; readlink link":             "secret secret/public src src/deep src/deep/x.py src/main.py src/out src/skip.md\na.txt",
		"cat renamed many/* /followed/*; ls /followed | xargs":               "aabbab.txt link",
		"stat -c '%a %u %g' /new /new/dir/a.txt /tmp /tmp/main.py /all":      "755 1200 1300\n600 1200 1300\n1777 0 0\n700 5 50\n755 0 0",
		"ls /tmp /copied | xargs; find /parents -type f":                     "/copied: pack.tgz /tmp: deep main.py out\n/parents/deep/x.py",
		"readlink /lib; ls /usr/lib":                                         "usr/lib\nnew",
		"cat /added/inner/f /added/a.txt; stat -c '%a %u' /added/inner":      "unpackeda700 3",
		"cat /fetched/file; cmp /fetched/file /checked; stat -c %a /checked": "GET files.test/some/file600",
		"cat /documents/ONE /documents/TWO":                                  "hello \"there\"\n$WHO",
	})
}

func TestVariablesAndIDsAreAsInDocker(t *testing.T) {
	Parallel(t)
	dir := directory(t, map[string]string{"links/dangling@": "nowhere", "links/file": ""})
	built, log := build(t, hutch.Build{Dir: dir, Args: map[string]string{"VERSION": "7", "NO_PROXY": "given"}, Dockerfile: `FROM $BUSYBOX AS parent
ARG VERSION=1 NAME=app-$VERSION
ENV SSL_CERT_FILE=/own.pem

FROM parent
WORKDIR /opt/$NAME
RUN echo $VERSION $NO_PROXY $SSL_CERT_FILE $PIP_CERT >seen && echo far:x:100001:100002::/:/bin/sh >>/etc/passwd
COPY --chown=far links/* ./
USER 1000640000:0
`})
	Equal(t, "a warning", strings.Contains(log, "No ARG declares"), false)
	sb := fromTemplate(t, built.Name)
	expect(t, sb, map[string]string{
		"pwd; cat seen; echo $SSL_CERT_FILE $NO_PROXY":          "/opt/app-7\n7 given /own.pem /etc/hutch/ca-bundle.crt\n/own.pem",
		"id -u; id -g; stat -c '%u %g' file; readlink dangling": "65534\n0\n65534 65534\nnowhere",
	})
	Equal(t, "a listed user's id", string(Exec(t, sb, hutch.Command{Shell: "id -u", User: "far"}).Stdout), "65534\n")

	// Hutch's CAs leave nothing in a step's layer, not even their directories.
	var archive bytes.Buffer
	OK(t, dev.Client.ExportTemplate(t.Context(), built.Name, &archive))
	Equal(t, "a directory of CAs", bytes.Contains(archive.Bytes(), []byte("share/ca-certificates/\x00")), false)
}

func TestMountsAreThereForOneStepAlone(t *testing.T) {
	Parallel(t)
	built, _ := build(t, hutch.Build{Dir: directory(t, map[string]string{"list": "listed"}), Dockerfile: `FROM $BUSYBOX
RUN --mount=type=bind,source=list,target=/in/list --mount=type=cache,target=/root/.cache/tool --mount=type=tmpfs,target=/home \
    cp /in/list /root/.cache/tool/f && ln /root/.cache/tool/f /z && ls /home >/hidden
RUN <<END
#!/bin/awk -f
BEGIN { print "awk" >"/script" }
END
`})
	expect(t, fromTemplate(t, built.Name), map[string]string{
		"cat /z /hidden /script; ls -A /home /root | xargs; ls -d /in /.hutch* 2>&-; true": "listedawk\n/home: app /root:",
	})
}

func TestStepsAreCachedForTheirOrg(t *testing.T) {
	Long(t)
	files := map[string]string{"early": unique(""), "late": "1", "unread": "1"}
	const dockerfile = "FROM $BUSYBOX\nCOPY early /\nRUN cat /proc/sys/kernel/random/uuid >/one\nCOPY late /\nRUN cat /late >/two"
	name := unique("t")
	rebuild := func(client *hutch.Client, b hutch.Build) (digest, cached string) {
		t.Helper()
		b.Dockerfile, b.Dir = dockerfile, directory(t, files)
		built, log, err := tryBuild(client, name, b)
		OK(t, err)
		for line := range strings.Lines(log) {
			if strings.HasSuffix(line, "(cached)\n") {
				cached += line[6:7]
			}
		}
		return built.Digest, cached
	}
	sandboxes := func() (n int) {
		for _, err := range dev.Client.List(t.Context(), hutch.Filter{Template: name}) {
			OK(t, err)
			n++
		}
		return n
	}
	first, cached := rebuild(dev.Client, hutch.Build{})
	Equal(t, "cached at first, and sandboxes", fmt.Sprint(cached, sandboxes()), "3")
	files["unread"] = "2"
	again, cached := rebuild(dev.Client, hutch.Build{})
	Equal(t, "from a new checkout", fmt.Sprintln(again == first, cached, sandboxes()), "true 2345 3\n")
	if testhost.InLab() {
		return
	}
	files["late"] = "2"
	changed, cached := rebuild(dev.Client, hutch.Build{})
	Equal(t, "after a change", fmt.Sprintln(changed == first, cached, Sh(t, fromTemplate(t, name), "cat /two")), "false 23 2\n")
	_, cached = rebuild(dev.Client, hutch.Build{NoCache: true})
	Equal(t, "without the cache", cached, "")
	other, _ := stranger(t, dev.URL, dev.DataDir, true)
	_, cached = rebuild(other, hutch.Build{})
	Equal(t, "in another org", cached, "")
}

func TestAFailureNamesItsLine(t *testing.T) {
	Long(t)
	dir := directory(t, map[string]string{"file": "", "ignored": "", ".wh.name": "", ".dockerignore": "ignored"})
	cases := map[string][]string{
		"\n# comment\nRUN echo before; \\\n echo last words; exit 7": {"line 4: RUN echo before;", "exited with 7", "last words"},
		"RUN [\"/absent\"]":                            {"line 2: ", "/absent"},
		"USER nobody-here":                             {"USER", "nobody-here"},
		"RUN truncate -s 5G /huge":                     {"line 2: ", "larger than its disk"},
		"RUN dd if=/dev/zero of=/fill bs=1M count=300": {"line 2: ", "disk"},
	}
	if testhost.InLab() {
		delete(cases, "RUN truncate -s 5G /huge")
	}
	if testhost.Runtime() == "kernel" {
		for text, want := range map[string]string{
			"FRUM x": "unknown instruction: FRUM", "COPY ignored /": `has no "ignored"`, "COPY --chown=absent file /": `no user "absent"`,
			"COPY . /app": "/app/.wh.name", "COPY --bogus file /": "bogus", "COPY file .dockerignore /one": "must end with /", "COPY file /etc/passwd/": "not a directory",
			"COPY --from=0 / /": "need each other", "COPY --chmod=999 file /": "not a mode", "ENV A=${B:?unset}": "B: unset",
			"ADD --checksum=sha256:00 https://files.test/f /": "checksum is sha256:", "ADD git@example.test:a/b.git /": "RUN git clone",
			"RUN --network=host true": "none of the host's", "RUN --mount=type=ssh true": "SSH", "FROM --platform=linux/s390x scratch": "s390x",
			"RUN --mount=type=secret,id=ABSENT,required true": "ABSENT", "ADD http://private.test/f /": "private address",
		} {
			cases[text] = []string{"line 2: ", want}
		}
		cases["ENV A=aaaaaaaaaaaaaaaa\n"+strings.Repeat("ENV A=${A//a/$A}\n", 9)] = []string{"expand"}
	}
	for text, want := range cases {
		Contains(t, refusedBuild(t, hutch.Build{Dir: dir, Dockerfile: "FROM $BUSYBOX\n" + text}, "build_failed"), want...)
	}
	Contains(t, refusedBuild(t, hutch.Build{Dockerfile: "\nFROM " + frontAddress + "/absent"}, "image_not_found"), "line 2: FROM")
	Contains(t, refusedBuild(t, hutch.Build{Dockerfile: "FROM $BUSYBOX\nRUN sleep 1000", Timeout: testhost.Slow(2 * time.Second)}, "build_failed"), "took over", "at line 2")
	Refused(t, Err(dev.Client.Template(t.Context(), "never-built")), "template_not_found")
	Eventually(t, "the builds' sandboxes have ended", func() bool {
		for info, err := range dev.Client.List(t.Context(), hutch.Filter{States: []string{"starting", "running", "terminating"}}) {
			OK(t, err)
			return info == nil
		}
		return true
	})
}

// signal tells when a log has some text.
type signal struct {
	text string
	seen chan struct{}
}

func (s *signal) Write(p []byte) (int, error) {
	if s.text != "" && strings.Contains(string(p), s.text) {
		s.text = ""
		close(s.seen)
	}
	return len(p), nil
}

func TestAStepRunsInASandboxThatIsTheBuildsAlone(t *testing.T) {
	name, log := unique("t"), &signal{"UNDER WAY", make(chan struct{})}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		ended <- Err(dev.Client.BuildTemplate(ctx, name, hutch.Build{Dockerfile: "FROM " + busybox() + "\nRUN echo under way | tr a-z A-Z; sleep 1000", Log: log, MemoryMiB: 256}))
	}()
	select {
	case <-log.seen:
	case err := <-ended:
		t.Fatal(err)
	}
	var step *hutch.Info
	for info, err := range dev.Client.List(t.Context(), hutch.Filter{Metadata: map[string]string{"hutch.build": name}}) {
		step = Must(info, err)
		Equal(t, "its runtime", step.Runtime, testhost.Runtime())
	}
	Refused(t, Err(dev.Admin.Sandbox(step.Id).Exec(t.Context(), hutch.Shell("touch /planted"))), "permission_denied")
	Refused(t, Err(dev.Admin.Sandbox(step.Id).SetNetwork(t.Context(), &hutch.Rules{Mode: "open"})), "permission_denied")
	Equal(t, "for its own key", Sh(t, dev.Client.Sandbox(step.Id), "pidof sleep | wc -w"), "1")
	cancel()
	Equal(t, "a build that was hung up on fails", <-ended != nil, true)
	Eventually(t, "it has ended with its call", func() bool { return Must(dev.Client.Sandbox(step.Id).Info(t.Context())).State == "terminated" })

	// No node here is above its own tier.
	if step.Tier != "hardware-kvm" {
		parent, _ := build(t, hutch.Build{Image: busybox()})
		child := hutch.Build{Dockerfile: "FROM " + parent.Name + "\nRUN true"}
		build(t, child)
		Must(dev.Admin.SetMinTier(t.Context(), parent.Name, "hardware-kvm"))
		Contains(t, refusedBuild(t, child, "tier_unavailable"), "line 2: ", "the template "+parent.Name)
		Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Template: parent.Name + "@" + parent.Digest})), "tier_unavailable")
		refusedBuild(t, hutch.Build{Dockerfile: "FROM $BUSYBOX\nRUN true", MinTier: "hardware-kvm"}, "tier_unavailable")
	}
}

func TestAStepReachesPackageRegistriesWithinTheCeiling(t *testing.T) {
	Long(t)
	key, token := stranger(t, dev.URL, dev.DataDir, true)
	try := func(b hutch.Build, instruction string) error {
		b.Dockerfile = "FROM $BUSYBOX\nARG NEW=" + unique("") + "\n" + instruction
		_, _, err := tryBuild(key, "app", b)
		return err
	}
	const index, other = "RUN wget -q http://pypi.org/simple/cowsay/", "RUN wget -q http://other.test/x"
	OK(t, try(hutch.Build{}, index))
	Contains(t, Refused(t, try(hutch.Build{}, other), "build_failed").Text(), "line 3: ", "denied other.test", `"other.test"`)
	OK(t, try(hutch.Build{Network: &hutch.Rules{Allow: []string{"other.test"}}}, other+" && "+index[4:]))
	if testhost.InLab() {
		return
	}
	Refused(t, try(hutch.Build{Network: &hutch.Rules{Mode: "none"}}, index), "build_failed")
	Refused(t, try(hutch.Build{}, "RUN --network=none "+index[4:]), "build_failed")

	OK(t, try(hutch.Build{}, "ADD http://other.test/x /"))
	Must(token.SetNetworkPolicy(t.Context(), hutch.ProjectCeiling, "", &hutch.Rules{Allow: []string{"npm"}}))
	OK(t, try(hutch.Build{}, "RUN wget -q http://registry.npmjs.org/greet"))
	Contains(t, Refused(t, try(hutch.Build{}, index), "build_failed").Text(), "project: ")
	Refused(t, try(hutch.Build{Network: &hutch.Rules{Allow: []string{"other.test"}}}, "ENV A=b"), "network_forbidden")
	Refused(t, try(hutch.Build{}, "ADD http://other.test/x /"), "network_forbidden")
}

func TestATemplateOnBaseUsesABrokeredSecretAndKeepsNothingOfIt(t *testing.T) {
	Slow(t)
	Long(t)
	Parallel(t)
	if testhost.InLab() {
		t.Skip("NOT TESTED in the lab, where copying base into the store takes too long.")
	}
	value := unique("")
	Must(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: "INDEX"}, value, hutch.Hosts("pypi")))
	Must(dev.Client.PutSecret(t.Context(), hutch.SecretName{Name: "PLAIN"}, value, &hutch.SecretPolicy{Mode: "delivered"}))
	b := hutch.Build{Secrets: []string{"INDEX"}, Dockerfile: `FROM base
RUN --mount=type=secret,id=index pip install --quiet --index-url "https://u:$(cat /run/secrets/index)@pypi.org/private/simple" cowsay && \
    echo $INDEX >leaked && python3 -c "import os; os.setxattr('leaked', 'user.note', b'kept')" && sudo update-ca-certificates`}
	built, _ := build(t, b)
	Equal(t, "requests with the value", len(outside.Seen("u:"+value)) > 0, true)
	sb := fromTemplate(t, built.Name)
	expect(t, sb, map[string]string{
		`python3 -c "import cowsay, os; print(cowsay.WORD, os.getxattr('leaked', 'user.note'))"; cut -c1-13 leaked`: "from pip b'kept'\nhutch_secret_",
		"id -un; pwd; sudo id -un; echo $LANG $INDEX; ls -d /run/secrets 2>&-; true":                                "user\n/home/user\nroot\nC.UTF-8",
	})
	// All but the first layer, which is base.
	archive := filepath.Join(t.TempDir(), "image.tar")
	file := Must(os.Create(archive))
	OK(t, dev.Client.ExportTemplate(t.Context(), built.Name, file))
	OK(t, file.Close())
	layers := Must(Must(tarball.ImageFromPath(archive, nil)).Layers())
	own := string(Must(io.ReadAll(Must(layers[1].Uncompressed()))))
	worldCA := strings.Split(string(Must(os.ReadFile(outside.CAFile))), "\n")[2]
	for text, want := range map[string]bool{"hutch_secret_": true, "cowsay.py": true, value: false, worldCA: false, "hutch.crt": false, "hutch.pem": false, "etc/hostname": false} {
		Equal(t, "its layer has "+text, strings.Contains(own, text), want)
	}

	b.Secrets = []string{"PLAIN"}
	refusedBuild(t, b, "secret_forbidden")
	// A key that may not use the secret gets no cached result of it either.
	Must(dev.Admin.PutSecret(t.Context(), hutch.SecretName{Name: "INDEX"}, "", &hutch.SecretPolicy{Hosts: []string{"pypi"}, Keys: []string{strings.Repeat("a", 26)}}))
	b.Secrets = []string{"INDEX"}
	refusedBuild(t, b, "secret_forbidden")
	b.Secrets = nil
	if _, log := build(t, b); strings.Contains(log, "(cached)") {
		t.Errorf("without the secret:\n%s", log)
	}
}
