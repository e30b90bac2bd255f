package https

import (
	"encoding/base64"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/testhost"
)

// said runs hutch in dir, with no other variables than env, and returns what it said.
func said(t *testing.T, dir string, code int, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(testhost.Bin(), "hutch"), args...)
	cmd.Dir, cmd.Env = dir, append(env, "PATH="+os.Getenv("PATH"))
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("hutch %v: %v\n%s", args, cmd.ProcessState, out)
	}
	return string(out)
}

// newDatabase returns a directory with the URLs of an empty one, in the files app and owner, and a way to tell whether it still is.
func newDatabase(t *testing.T) (dir string, isEmpty func() bool) {
	dir, name := newPath(), "d"+unique()
	conn := Must(pgx.Connect(t.Context(), database.URL))
	defer conn.Close(t.Context())
	Must(conn.Exec(t.Context(), "CREATE DATABASE "+name))
	OK(t, os.Mkdir(dir, 0o700))
	owner := strings.Replace(database.URL, "/postgres?", "/"+name+"?", 1)
	writeFile(t, dir+"/owner", owner)
	writeFile(t, dir+"/app", strings.Replace(database.AppURL, "/postgres?", "/"+name+"?", 1))
	return dir, func() (empty bool) {
		conn := Must(pgx.Connect(t.Context(), owner))
		defer conn.Close(t.Context())
		OK(t, conn.QueryRow(t.Context(), "SELECT NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'public')").Scan(&empty))
		return empty
	}
}

func TestNothingListensOrMigratesUntilEveryProblemIsMended(t *testing.T) {
	t.Parallel()
	dir, isEmpty := newDatabase(t)
	// A replica that listened first would complain of this.
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	good := "version: 1\nserve:\n  keys: " + keysFile + "\n  database-url-file: app\n  database-owner-url-file: owner\n  store: store\n  listen: " + taken.Addr().String() + "\n"
	writeFile(t, dir+"/zeros", "hutch_wrap_v1_"+strings.Repeat("0", 64))
	path := writeFile(t, dir+"/hutch.yaml", good+`  min-teir: kernel
  sign-up: anyone
  trusted-proxies: -1
  only: [gateway, cache]
  preview-rate: fast
  acme-email: ops@example.com
  resolver: [one, two]
  smtp-password: hunter2
  stripe-key-file: app
  wrap-key: file:zeros
  registry-mirror: nonsense
  plans: none.yaml
  aws-credentials-file: app
node:
  runtime: docker
  pool-size: -1
  lease: 1s
  listen: 8443
`)
	env := []string{"HUTCH_CONFIG=" + path, "HUTCH_SERVE_MIN_TIER=none"}
	listed := said(t, "/", 1, env, "serve")
	Contains(t, listed, `:8: serve has no setting "min-teir" (did you mean min-tier?)`, ":9: --sign-up", ":10: --trusted-proxies", `:11: there is no part "cache"`,
		":12: preview-rate", ":13: --acme-email", `:14: --resolver: a resolver is written IP or IP:PORT, not "one"`, `not "two"`, ":15: smtp-password is a secret",
		":16: --stripe-key-file", "signing secret", ":17: --wrap-key: "+dir+"/zeros is a placeholder", ":18: --registry-mirror", ":19: --plans",
		":20: --aws-credentials-file", "HUTCH_SERVE_MIN_TIER: --min-tier")
	Equal(t, "a secret, a listener, or no table", []bool{strings.Contains(listed, "hunter2"), strings.Contains(listed, "in use"), isEmpty()}, []bool{false, false, true})
	Contains(t, said(t, "/", 1, env, "node", "--data-dir", dir+"/node"), ":22: --runtime", ":23: --pool-size", ":24: --lease", ":25: --listen")

	writeFile(t, path, good)
	env = env[:1]
	Contains(t, said(t, "/", 0, env, "serve", "--check"), "has no problem")
	Contains(t, said(t, "/", 0, env, "serve", "--print-config"), "  store: "+dir+"/store # "+path+":6\n", "  # min-tier: hardware-kvm\n")
	Equal(t, "no table after a check", isEmpty(), true)
	Contains(t, said(t, "/", 1, env, "serve"), "in use")
	said(t, "/", 0, nil, "admin", "migrate", "--config", path)
	Equal(t, "no table after a migration", isEmpty(), false)
	Contains(t, said(t, "/", 0, env, "admin", "orgs"), "Starter")
	// A client's credential means the API, which may be another installation's.
	Contains(t, said(t, "/", 1, append(env, "HUTCH_TOKEN=x"), "admin", "orgs"), "HUTCH_URL")
}

func TestNoReplicaStartsWithAMissingOrPlaceholderPepper(t *testing.T) {
	t.Parallel()
	dir, isEmpty := newDatabase(t)
	flags := []string{"serve", "--listen", "127.0.0.1:0", "--database-url-file", "owner", "--config", writeFile(t, dir+"/hutch.yaml", "version: 1")}
	Contains(t, said(t, dir, 1, nil, flags...), "--keys is missing, and has no default")
	flags = append(flags, "--keys", "keys.json")
	Contains(t, said(t, dir, 1, nil, flags...), "--keys", "no such file")
	keys, pepper := string(Must(os.ReadFile(keysFile))), regexp.MustCompile(`"pepper": "[^"]+"`)
	for _, placeholder := range []string{"", "short", strings.Repeat("\x00", 32), "Change me before you go into production"} {
		writeFile(t, dir+"/keys.json", pepper.ReplaceAllString(keys, `"pepper": "`+base64.StdEncoding.EncodeToString([]byte(placeholder))+`"`))
		Contains(t, said(t, dir, 1, nil, append(flags, "--check")...), "--keys: keys.json")
	}
	Equal(t, "no table", isEmpty(), true)
	writeFile(t, dir+"/keys.json", keys)
	said(t, dir, 0, nil, append(flags, "--check")...)
}

func TestInitSetsUpACME(t *testing.T) {
	t.Parallel()
	dir, _ := newDatabase(t)
	host, domain, address, path := newName(), newName(), FreeAddress(), dir+"/etc/hutch.yaml"
	z := newZones(t, domain)
	ca := newPebble(t, z, FreeAddress(), address, 0)
	flags := append([]string{"init", "--config", path, "--user", "root", "--no-node", "--store", "store", "--listen", address}, ca.flags(host,
		"--preview-url", "https://"+domain, "--acme-dns", "rfc2136:"+z.address, "--database-url-file", "app", "--database-owner-url-file", "owner")...)
	Contains(t, said(t, dir, 0, tsigEnv(tsigSecret), flags...), "https://"+host+"/signup?token=")
	Equal(t, "the TSIG key is in the configuration", strings.Contains(string(Must(os.ReadFile(path))), tsigSecret), false)

	p := Must(Start(testhost.Bin(), newPath(), nil, "serve", "--config", path))
	defer func() { OK(t, p.Stop()) }()
	OK(t, p.AwaitOutput("running at"))
	ca.await(t, address, host)
	ca.await(t, address, "a."+domain)
	answers(t, clientOf(t, address, ca.roots), "https://"+host+"/signup", http.StatusOK)
}

func TestTheManualListsEverySetting(t *testing.T) {
	if said(t, "/", 0, nil, "admin", "settings-page") != string(Must(os.ReadFile("../../docs/settings.md"))) {
		t.Error("docs/settings.md is not current: run ./task generate:settings, and commit the result")
	}
}
