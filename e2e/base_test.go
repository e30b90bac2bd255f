package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
	"hutch.dev/hutch/nodefleet/template"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestBaseHasItsToolsAndNothingOfTheHost(t *testing.T) {
	Parallel(t)
	a, b := create(t), create(t)
	Equal(t, "sudo", string(Exec(t, a, hutch.Shell("sudo id -u 2>&1")).Stdout), "0\n")
	Sh(t, a, "set -e; python3 -V; python -V; pip -V; node -v; npm -v; git --version; curl -V; test -s /etc/ssl/certs/ca-certificates.crt")
	Equal(t, "the resolver", Sh(t, a, "cat /etc/resolv.conf"), "nameserver 169.254.0.21")
	const identity = "cat /etc/hostname /etc/machine-id; hostname"
	hostname, machineID := Must(os.Hostname()), "none"
	if data, _ := os.ReadFile("/etc/machine-id"); len(data) > 0 {
		machineID = strings.TrimSpace(string(data))
	}
	for _, value := range strings.Fields(Sh(t, a, identity)) {
		if value == hostname || value == machineID || strings.Contains(Sh(t, b, identity), value) {
			t.Errorf("%q is not the sandbox's own", value)
		}
	}
	Equal(t, "the environment", string(Exec(t, a, hutch.Argv("sh", "-c", "env | cut -d= -f1 | sort | xargs")).Stdout), "HOME LANG LOGNAME PATH PWD SHELL USER\n")
}

func TestRootHasAnOrdinaryFilesystem(t *testing.T) {
	Parallel(t)
	Equal(t, "output", Sh(t, create(t), `sudo sh -ec '
		mkdir /workspace; echo top >/workspace/file; echo level >/file
		mv /usr/share/perl5 /workspace/renamed; ln /etc/passwd /workspace/link; chown 4242:4243 /file
		cat /workspace/file /file; stat -c %u:%g /file'`), "top\nlevel\n4242:4243")
}

func TestPythonMultiprocessing(t *testing.T) {
	Parallel(t)
	Equal(t, "output", Sh(t, create(t), `python -c '
import multiprocessing as mp
from multiprocessing import shared_memory
block = shared_memory.SharedMemory(create=True, size=100 << 20)
block.buf[-1] = 1
block.close(); block.unlink()
with mp.Pool(4) as pool:
    print(sum(pool.map(abs, range(-100, 0))))'`), "5050")
}

func TestPipNpmAndGit(t *testing.T) {
	Slow(t)
	Long(t)
	Parallel(t)
	sb := create(t)
	Equal(t, "pip", Sh(t, sb, `set -e; mkdir -p py/greet; cd py; echo 'WORD = "from pip"' >greet/__init__.py
		echo 'from setuptools import setup; setup(name="greet", packages=["greet"])' >setup.py
		pip wheel -q --no-index --no-build-isolation . ; python -m venv ~/venv; ~/venv/bin/pip install -q --no-index *.whl
		pip install -q --no-index *.whl; cd /; python -c 'import greet; print(greet.WORD)'`), "from pip")
	Equal(t, "npm", Sh(t, sb, `set -e; mkdir js app; cd js; echo '{"name": "greet", "version": "1.0.0"}' >package.json
		echo 'module.exports = "from npm"' >index.js; npm pack -s >/dev/null
		cd ../app; npm install -s --offline --no-audit ../js/greet-1.0.0.tgz; node -p 'require("greet")'`), "from npm")
	Equal(t, "git", Sh(t, sb, `set -e; git init -q repo; cd repo; echo from git >file; git add .
		git -c user.name=test -c user.email=test@example.com commit -qm first; git gc -q
		git daemon --export-all --listen=127.0.0.1 --base-path=$HOME --detach; cd
		until git clone -q git://127.0.0.1/repo copy 2>/dev/null; do sleep .1; done; cat copy/file`), "from git")
}

// compilerPackages downloads, on the host, what the base template lacks of gcc. The template is only read.
// They are kept in Hutch's cache, as the lab has a copy of that and no network.
func compilerPackages(t *testing.T) string {
	base := Must(template.DefaultCache.Find(template.Base))
	kept := filepath.Join(string(template.DefaultCache), "..", "test-packages", base.Digest)
	if _, err := os.Stat(kept); err == nil {
		return kept
	} else if testhost.InLab() {
		t.Skip("NOT TESTED: the lab can't download gcc. Run `./task test:go` first, which keeps it.")
	}
	dir := kept + ".new"
	defer os.RemoveAll(dir)
	OK(t, errors.Join(os.MkdirAll(dir+"/lists/partial", 0o755), os.MkdirAll(dir+"/debs/partial", 0o755)))
	options := []string{"-qq", "-y", "--no-install-recommends"}
	for name, value := range map[string]string{
		"Dir::Etc::SourceList": base.RootFS + "/etc/apt/sources.list", "Dir::Etc::SourceParts": base.RootFS + "/etc/apt/sources.list.d",
		"Dir::Etc::TrustedParts": base.RootFS + "/etc/apt/trusted.gpg.d", "Dir::State::status": base.RootFS + "/var/lib/dpkg/status",
		"Dir::State": dir, "Dir::Cache": dir, "Dir::Cache::Archives": dir + "/debs", "Debug::NoLocking": "true", "APT::Sandbox::User": "root",
	} {
		options = append(options, "-o", name+"="+value)
	}
	for _, step := range [][]string{{"update"}, {"install", "--download-only", "gcc", "libc6-dev"}} {
		if out, err := exec.Command("apt-get", append(options, step...)...).CombinedOutput(); err != nil {
			t.Fatalf("apt-get %s: %v\n%s", step[0], err, out)
		}
	}
	OK(t, os.Rename(dir+"/debs", kept))
	return kept
}

func TestAptInstallsGccAndItCompiles(t *testing.T) {
	Slow(t)
	Parallel(t)
	sb := create(t)
	OK(t, sb.Files.UploadTree(t.Context(), compilerPackages(t), "/tmp/debs"))
	Equal(t, "output", Sh(t, sb, `set -e; cd /tmp/debs
		for deb in *.deb; do dpkg-deb -f $deb; echo "Filename: ./$deb"; echo "Size: $(stat -c %s $deb)"; echo "SHA256: $(sha256sum <$deb | cut -c-64)"; echo; done >Packages
		python -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &
		until curl -sf 127.0.0.1:8000 >/dev/null; do sleep .05; done
		sudo rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://127.0.0.1:8000 ./' | sudo tee /etc/apt/sources.list >/dev/null
		sudo apt-get update >&2; sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends gcc libc6-dev >&2
		printf '#include <stdio.h>\nint main(void) { puts("compiled"); }' | gcc -x c -o /tmp/hello -; /tmp/hello`), "compiled")
}
