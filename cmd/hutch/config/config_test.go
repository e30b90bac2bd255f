package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("listen", "127.0.0.1:8080", "")
	flags.String("upstream-proxy", "", "")
	flags.String("data-dir", "", "")
	flags.Int("pool-size", 4, "")
	flags.Uint16("org-connections", 0, "")
	flags.Bool("debug", false, "")
	flags.Duration("lease", time.Minute, "")
	flags.StringSlice("only", []string{"a", "b"}, "")
	flags.StringToString("label", nil, "")
	flags.StringArray("wrap-key", nil, "")
	flags.String("store", "", "")
	flags.String("acme-dns", "", "")
	MarkPrivate(flags.Lookup("wrap-key"), "file:")
	flags.String("tls-cert", "", "")
	MarkPath(flags.Lookup("tls-cert"))
	MarkWord(flags.Lookup("only"))
	MarkPath(flags.Lookup("store"))
	MarkPath(flags.Lookup("acme-dns"), "exec:")
	AddSecret(flags, "HUTCH_DATABASE_URL", "")
	AddSecret(flags, "HUTCH_UPSTREAM_PROXY", "")
	return flags
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
}

// load reads text as hutch.yaml in dir. What starts with -- in rest is a flag, and the others are variables.
func load(t *testing.T, dir, text string, rest ...string) *Settings {
	t.Helper()
	from, flags := Sources{Sections: []string{Serve}}, newFlags()
	var err error
	if text != "" {
		write(t, filepath.Join(dir, "hutch.yaml"), text, 0o644)
		from.File, err = Read(filepath.Join(dir, "hutch.yaml"))
	}
	for _, word := range rest {
		if strings.HasPrefix(word, "--") {
			err = errors.Join(err, flags.Parse([]string{word}))
		} else {
			from.Environ = append(from.Environ, word)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return Load(flags, from)
}

func want(t *testing.T, s *Settings, values map[string]string) {
	t.Helper()
	if err := s.Err(nil); err != nil {
		t.Fatal(err)
	}
	for name, value := range values {
		if have := strings.Join(itemsOf(s.flags.Lookup(name)), "|"); have != value {
			t.Errorf("%s is %q, not %q", name, have, value)
		}
	}
}

func TestFlagsOverrideVariablesAndThoseTheFile(t *testing.T) {
	s := load(t, t.TempDir(), "version: 1\nserve: {listen: file, pool-size: 1, lease: 1s, only: [x, y, z], debug: true, label: {a: b}}\nnode: {anything: 1}",
		"HUTCH_SERVE_POOL_SIZE=2", "HUTCH_SERVE_LEASE=2s", "--lease=3s", "HUTCH_SERVE_ONLY=p, q", "HUTCH_SERVE_DEBUG=", "HUTCH_NODE_LISTEN=node",
		"HUTCH_SERVE_PORT=tcp://192.0.2.1:443", "HUTCH_SERVE_SERVICE_PORT_HTTPS=443")
	want(t, s, map[string]string{"listen": "file", "pool-size": "2", "lease": "3s", "only": "p|q", "debug": "true", "org-connections": "0", "label": "[a=b]"})
}

func TestALaterSectionOverridesAnEarlierOne(t *testing.T) {
	file, _ := Parse("f", "version: 1\nadmin: {listen: admin}\nserve: {listen: serve, pool-size: 9, smtp: another's}")
	want(t, Load(newFlags(), Sources{File: file, Sections: []string{Serve, Admin}, Others: []string{"smtp"}}), map[string]string{"listen": "admin", "pool-size": "9"})
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	want(t, load(t, dir, "version: 1\nserve: {data-dir: d, store: ../s, wrap-key: ['file:k', 'file:/k', 'kms:k'], acme-dns: 'exec:./hook', listen: l}"),
		map[string]string{"data-dir": dir + "/d", "store": filepath.Dir(dir) + "/s", "wrap-key": "file:" + dir + "/k|file:/k|kms:k", "acme-dns": "exec:" + dir + "/hook", "listen": "l"})
	want(t, load(t, dir, "version: 1\nserve: {store: 's3://b', acme-dns: 'exec:hook'}", "HUTCH_SERVE_DATA_DIR=d"),
		map[string]string{"store": "s3://b", "acme-dns": "exec:hook", "data-dir": "d"})
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	const text = "---\nVersion: '1' \nSERVE:\n  --Pool_Size : 010\n  debug: Yes\n  lease: 5 M\n  only: X, y\n  listen: :443\n  org-connections: 1e+03\n...\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), string(wide)} {
		want(t, load(t, t.TempDir(), saved), map[string]string{"pool-size": "10", "debug": "true", "lease": "5m0s", "only": "x|y", "listen": ":443", "org-connections": "1000"})
	}
}

func TestEveryProblemIsListedWithItsPlace(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/open", "hunter2", 0o644)
	s := load(t, dir, `serv: {}
serve:
  lisen: x
  pool-size: many
  org-connections: 70000
  debug: [true]
  debug: false
  lease: 30
  data-dir:
  database-url: postgres://u:hunter2@db
  upstream-proxy: http://u:hunter2@proxy:1
  upstream-proxy-file: hunter2
  wrap-key: file:open
  store: ftp://x
  smtp-password:hunter2: x
`, "HUTCH_SERVE_LISTN=x", "HUTCH_SERVE_ONLY=c", "--acme-dns=x")
	err := s.Err(errors.Join(
		errors.Join(errors.New("--only has no part c"), Of("store", errors.Join(errors.New("one"), errors.New("two")))),
		errors.New("--pool-size is from 5"), errors.New("set HUTCH_DATABASE_URL"), errors.New("--acme-dns is wrong"), errors.New("--listen is missing")))
	const listed = `the configuration has 20 problems:
  hutch.yaml:1: there is no section "serv" (did you mean serve?): settings go under serve:, node: or admin:, indented
  hutch.yaml:1: start the file with 'version: 1'
  hutch.yaml:3: serve has no setting "lisen" (did you mean listen?)
  hutch.yaml:4: pool-size is "many", and takes a whole number
  hutch.yaml:5: org-connections is "70000", which is too large
  hutch.yaml:6: debug is a list, and takes true or false
  hutch.yaml:7: "debug" is given twice, first on line 6
  hutch.yaml:8: lease is "30", and takes a time such as 30s or 5m
  hutch.yaml:9: data-dir has no value: give it one, or take the line out
  hutch.yaml:10: database-url is a secret, and none is written here: put it in a file of its own, and name that with database-url-file
  hutch.yaml:11: upstream-proxy has a password in it, and no secret is written here: put it in a file of its own, which a setting that ends in -file names
  hutch.yaml:12: upstream-proxy-file: no such file or directory. It takes the path of a file, not the secret itself
  hutch.yaml:13: wrap-key: open holds a secret, and is open to every user of this host: run 'chmod o-rw' on it
  hutch.yaml:14: --store: one
  hutch.yaml:14: --store: two
  hutch.yaml:15: serve has no setting "smtp-password"
  HUTCH_SERVE_LISTN: serve has no such setting (did you mean LISTEN?)
  HUTCH_SERVE_ONLY: --only has no part c
  --acme-dns is wrong
  hutch.yaml: --listen is missing`
	if have := strings.NewReplacer(dir+"/", "", "`", "'").Replace(fmt.Sprint(err)); have != listed {
		t.Error(have)
	}
	var printed strings.Builder
	if _ = s.Print(&printed); strings.Contains(printed.String(), "hunter2") {
		t.Error(&printed)
	}
}

func TestAFileThatCanNotBeReadSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"# Nothing\n":                           "f:1: the file is empty",
		"\nversion: 2":                          `f:2: the version is "2"`,
		"version: 1\nserve:\n\tlisten: x":       "f:3: this line is indented with a tab",
		"version: 1\nserve:\n  listen: “x”":     "f:3: this line has curly quotes",
		"version: 1\nserve:\n  listen: a: b":    "f:3: mapping values are not allowed",
		"version: 1\n---\nversion: 1":           "f:2: a second document",
		"version: 1\nserve: {listen: caf\xe9s}": "f:2: it is not UTF-8",
		"- a list":                              "f:1: this is no configuration",
	} {
		if _, err := Parse("f", text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
	path := filepath.Join(t.TempDir(), "long")
	write(t, path, strings.Repeat("#", MaxFile+1), 0o600)
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Error(err)
	}
	write(t, path, "version: 1", 0o666)
	if file, _ := Read(path); !strings.Contains(fmt.Sprint(Load(newFlags(), Sources{File: file}).Err(nil)), "anyone on this host can change it") {
		t.Error("a file that anyone can write was taken")
	}
}

func TestSecretsComeFromFilesAndAreNotPrinted(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"file", "variable", "flag"} {
		write(t, filepath.Join(dir, name), "\ufeffhunter2 of the "+name+" \r\n", 0o640)
	}
	const text = "version: 1\nserve: {database-url-file: file, upstream-proxy: 'http://proxy:1'}"
	for want, rest := range map[string][]string{
		"hunter2 of the file":     {"HUTCH_DATABASE_URL="},
		"hunter2 itself":          {"HUTCH_DATABASE_URL=hunter2 itself", "--upstream-proxy=http://u:hunter2@proxy:1"},
		"hunter2 of the variable": {"HUTCH_DATABASE_URL_FILE=" + dir + "/variable"},
		"hunter2 of the flag":     {"HUTCH_DATABASE_URL=hunter2", "--database-url-file=" + dir + "/flag"},
	} {
		s, printed := load(t, dir, text, rest...), new(strings.Builder)
		if err := errors.Join(s.Err(nil), s.Print(printed)); err != nil || s.Secret("HUTCH_DATABASE_URL").Reveal() != want || strings.Contains(printed.String(), "hunter2") {
			t.Errorf("%v: %v, %q\n%s", rest, err, s.Secret("HUTCH_DATABASE_URL").Reveal(), printed)
		}
	}
	want(t, load(t, dir, text, "HUTCH_UPSTREAM_PROXY=http://u:p@other:1"), map[string]string{"upstream-proxy": ""})

	write(t, dir+"/empty", "\n", 0o600)
	write(t, dir+"/lines", "a\nb", 0o600)
	for want, rest := range map[string][]string{
		"is set too": {"HUTCH_DATABASE_URL=a", "HUTCH_DATABASE_URL_FILE=" + dir + "/file"}, "is a secret": {"HUTCH_SERVE_DATABASE_URL=a"},
		"is empty": {"--database-url-file=" + dir + "/empty"}, "one line": {"--database-url-file=" + dir + "/lines"},
	} {
		if err := load(t, dir, "", rest...).Err(nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: %v", rest, err)
		}
	}
}

func TestASecretThatAllCanReadIsRefusedWithAFileAndWarnedOfWithout(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/url", "postgres://db", 0o644)
	if s := load(t, dir, "", "--database-url-file="+dir+"/url"); s.Err(nil) != nil || len(s.Warnings) != 1 {
		t.Error(s.Err(nil), s.Warnings)
	}
	const text = "version: 1\nserve: {database-url-file: url}"
	if err := load(t, dir, text).Err(nil); !strings.Contains(fmt.Sprint(err), "open to every user") {
		t.Error(err)
	}
	write(t, dir+"/url", "postgres://db", 0o440)
	want(t, load(t, dir, text), nil)

	const chain = "version: 1\nserve: {tls-cert: chain}"
	write(t, dir+"/chain", "-----BEGIN CERTIFICATE-----", 0o644)
	want(t, load(t, dir, chain), nil)
	write(t, dir+"/chain", "-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----", 0o644)
	if err := load(t, dir, chain).Err(nil); !strings.Contains(fmt.Sprint(err), "open to every user") {
		t.Error(err)
	}
}

// FuzzFile holds that what is printed of a file that was taken reads as the same.
func FuzzFile(f *testing.F) {
	f.Add("version: 1\nserve:\n  listen: ':443'\n  only: [a, 'b, c', 'null', '#']\n  lease: 7d\n  store: ~/x\n  pool-size: 0x10")
	f.Add("version: 1\nnode: &a {listen: &b 'a: b'}\nserve: *a\nadmin: {only: [*b, *b]}")
	f.Add("version: 1\nserve: &a {only: *a, listen: !x y, ? [k] : v, <<: *a}")
	f.Add("version: 1\nserve:\n  listen: |\n    two\n    lines\n  wrap-key: ''")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) (*Settings, error) {
			file, err := Parse("/nowhere/hutch.yaml", text)
			if err != nil {
				return nil, err
			}
			// No flag here opens a file.
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			newFlags().VisitAll(func(flag *pflag.Flag) {
				if delete(flag.Annotations, privateKey); SecretVariable(flag) == "" && flag.Name != "label" && flag.Name != "tls-cert" {
					flags.AddFlag(flag)
				}
			})
			s := Load(flags, Sources{File: file, Sections: []string{Serve}})
			return s, s.Err(nil)
		}
		first, err := read(text)
		if err != nil {
			return
		}
		var printed strings.Builder
		_ = first.Print(&printed)
		second, err := read(printed.String())
		if err != nil {
			t.Fatalf("%v\n%s", err, &printed)
		}
		first.flags.VisitAll(func(flag *pflag.Flag) {
			if again := second.flags.Lookup(flag.Name).Value.String(); again != flag.Value.String() {
				t.Errorf("%s was %q, and became %q", flag.Name, flag.Value, again)
			}
		})
	})
}
