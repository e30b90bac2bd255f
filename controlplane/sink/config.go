package sink

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Config is where a sink sends, with its credential.
type Config struct {
	Settings
	URL, Credential secret.String
	// A webhook's Credential is its signing secret. The one before it signs too until OldUntil.
	OldCredential secret.String
}

// Settings are the part of a Config that is no secret.
type Settings struct {
	Bucket      string    `json:"bucket,omitempty"`
	Prefix      string    `json:"prefix,omitempty"`
	Region      string    `json:"region,omitempty"`
	AccessKeyID string    `json:"access_key_id,omitempty"`
	Index       string    `json:"index,omitempty"`
	To          []string  `json:"to,omitempty"`
	OldUntil    time.Time `json:"old_until,omitzero"`
}

const configVersion = 1

type storedConfig struct {
	Version int `json:"v"`
	Settings
	URL           string `json:"url,omitempty"`
	Credential    string `json:"credential,omitempty"`
	OldCredential string `json:"old_credential,omitempty"`
}

// Encode returns all of it, to be sealed as one: so whoever can write to the database can't give a credential another address.
func (c Config) Encode() secret.String {
	encoded, _ := json.Marshal(storedConfig{configVersion, c.Settings, c.URL.Reveal(), c.Credential.Reveal(), c.OldCredential.Reveal()})
	return secret.New(string(encoded))
}

// Decode undoes Encode.
func Decode(encoded secret.String) (Config, error) {
	var s storedConfig
	if json.Unmarshal([]byte(encoded.Reveal()), &s) != nil || s.Version != configVersion {
		return Config{}, errors.New("a sink's settings have a version that this Hutch doesn't read")
	}
	return Config{s.Settings, secret.New(s.URL), secret.New(s.Credential), secret.New(s.OldCredential)}, nil
}

// Rotate gives a webhook a new signing secret.
func (c *Config) Rotate(overlap time.Duration) {
	if c.OldCredential, c.OldUntil = (secret.String{}), (time.Time{}); overlap > 0 {
		c.OldCredential, c.OldUntil = c.Credential, time.Now().Add(overlap)
	}
	bits := make([]byte, 32)
	rand.Read(bits)
	c.Credential = secret.New("whsec_" + base64.StdEncoding.EncodeToString(bits))
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, format, args...)
}

func trim(text string) string { return strings.Trim(text, " \t\r\n\uFEFF") }

func lower(text string) string { return strings.ToLower(trim(text)) }

// ParseKind returns a kind's name as this package has it.
func ParseKind(name string) (string, error) {
	if _, known := kinds[lower(name)]; !known {
		return "", invalid("there is no kind of sink %.30q", name).Remedy("Use one of: %s.", strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	return lower(name), nil
}

// ParseStreams returns the kind's default if there are none.
func ParseStreams(kindName string, names []string) ([]string, error) {
	forPeople := kinds[kindName].forPeople
	var streams []string
	for _, name := range names {
		switch stream := lower(name); {
		case stream != Audit && stream != Events && stream != Notifications:
			return nil, invalid("there is no stream %.30q", name).Remedy("Use audit, events or notifications.")
		case forPeople && stream != Notifications:
			return nil, invalid("%s takes only the stream notifications", kindName).Remedy("Send %s to a webhook, S3, Splunk or Datadog.", stream)
		case !slices.Contains(streams, stream):
			streams = append(streams, stream)
		}
	}
	if slices.Sort(streams); streams != nil {
		return streams, nil
	} else if forPeople {
		return []string{Notifications}, nil
	}
	return []string{Audit, Events}, nil
}

// forms say what each field looks like. No error quotes a value, as a credential may be in the wrong one.
var forms = []struct {
	field   string
	pattern *regexp.Regexp
	words   string
}{
	{"url", regexp.MustCompile(`^[^\x00-\x20\x7f]+$`), "a URL without spaces"},
	{"credential", regexp.MustCompile(`^[!-~]+$`), "one word of ASCII"},
	{"bucket", regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`), "3 to 63 lower-case letters, digits, dots and hyphens, without s3://"},
	{"prefix", regexp.MustCompile(`^[\w=-][\w.=-]{0,63}(/[\w=-][\w.=-]{0,63}){0,7}$`), "up to 8 short names of letters, digits and . _ = -, with / between"},
	{"region", regexp.MustCompile(`^[A-Za-z0-9-]{1,40}$`), "a name such as eu-west-1"},
	{"access_key_id", regexp.MustCompile(`^[\w.@+=:-]{1,128}$`), "one word, without / or a comma"},
	{"index", regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,79}$`), "lower-case letters, digits, _ and -"},
	{"to", regexp.MustCompile(`^[^\x00-\x20]+$`), "email addresses"},
}

// Parse checks a destination's form. A webhook gets a new secret.
func Parse(kindName string, d *hutchv1.SinkDestination) (c Config, err error) {
	k := kinds[kindName]
	if len(d.GetTo()) > limits.SinkRecipients {
		return c, fault.New(fault.LimitExceeded, "the sink has %d recipients; the limit is %d", len(d.GetTo()), limits.SinkRecipients).On("to")
	}
	c.Settings = Settings{
		Bucket: trim(d.GetBucket()), Prefix: strings.Trim(trim(d.GetPrefix()), "/"), Region: trim(d.GetRegion()),
		AccessKeyID: trim(d.GetAccessKeyId()), Index: lower(d.GetIndex()),
	}
	for _, to := range d.GetTo() {
		if len(to) > limits.Email || !strings.Contains(to, "@") {
			return c, invalid("%.60q is not an email address", to).Remedy("Write it as name@example.com.").On("to")
		}
		c.To = append(c.To, lower(to))
	}
	slices.Sort(c.To)
	c.To = slices.Compact(c.To)
	values := map[string]string{
		"url": trim(d.GetUrl()), "credential": trim(d.GetCredential()), "bucket": c.Bucket, "prefix": c.Prefix, "region": c.Region,
		"access_key_id": c.AccessKeyID, "index": c.Index, "to": strings.Join(c.To, ","),
	}
	for _, form := range forms {
		switch value, needed := values[form.field], slices.Contains(k.fields, form.field); {
		case value == "" && needed:
			return c, invalid("%s is missing", form.field).Remedy("A sink of the kind %s needs: %s.", kindName, strings.Join(k.fields, ", ")).On(form.field)
		case value == "":
		case !needed && !slices.Contains(k.optional, form.field):
			return c, invalid("a sink of the kind %s has no %s", kindName, form.field).Remedy("It takes: %s.", strings.Join(slices.Concat(k.fields, k.optional), ", "))
		case len(value) > limits.SinkField && form.field != "to":
			return c, fault.New(fault.LimitExceeded, "%s is %d bytes long; the limit is %d", form.field, len(value), limits.SinkField).On(form.field)
		case !form.pattern.MatchString(value):
			return c, invalid("%s must be %s", form.field, form.words).On(form.field)
		}
	}
	if c.Credential = secret.New(values["credential"]); kindName == Webhook {
		c.Rotate(0)
	}
	if values["url"] != "" {
		c.URL, err = parseURL(kindName, values["url"])
	} else if kindName == S3 && c.Region == "" {
		err = invalid("region is missing").Remedy("Give the bucket's region at AWS, or the url of another S3 server.").On("region")
	}
	return c, err
}

func parseURL(kindName, text string) (none secret.String, _ error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return none, invalid("url must be of the form https://HOST/PATH").Remedy("Sinks are reached only over HTTPS.").On("url")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	pathless := strings.Trim(u.Path, "/") == ""
	switch {
	case err != nil || port == 0:
		return none, invalid("url has a port that is not one").On("url")
	case u.User != nil || u.Fragment != "":
		return none, invalid("url must have no user, password or fragment").Remedy("A token can go in its query, which is kept secret.").On("url")
	case kindName == S3 && (!pathless || u.RawQuery != ""):
		return none, invalid("an S3 server's url has no path or query").Remedy("Give the bucket and the prefix apart.").On("url")
	case kindName == Slack && pathless:
		return none, invalid("url is not a whole incoming webhook's").Remedy("Copy it from Slack: it is like https://hooks.slack.com/services/T…/B…/….").On("url")
	case pathless:
		u.Path = kinds[kindName].path
	}
	u.Host = strings.ToLower(u.Host)
	return secret.New(u.String()), nil
}

// Host returns what is dialled. It is empty for email, and for AWS's own S3.
func (c Config) Host() (host string, port uint16) {
	u, _ := url.Parse(c.URL.Reveal())
	number, _ := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	return u.Hostname(), uint16(number)
}

// Address says where the sink with this id sends, without what is secret: a query, and the path of a webhook, Slack's too.
func (c Config) Address(kindName, id string) string {
	u, _ := url.Parse(c.URL.Reveal())
	switch {
	case kindName == Email:
		return cmp.Or(strings.Join(c.To, ", "), "all who decide on approvals")
	case kindName == S3:
		return "s3://" + path.Join(c.Bucket, c.Prefix, id) + "/ at " + cmp.Or(u.Host, c.Region)
	case kindName == Slack || u.RawQuery != "" || kindName == Webhook && len(u.Path) > 1:
		return "https://" + u.Host + "/…"
	}
	return "https://" + u.Host + u.EscapedPath()
}

// Outline says as much of a destination as is no secret for any kind.
func Outline(d *hutchv1.SinkDestination) string {
	parts := append([]string{d.GetBucket()}, d.GetTo()...)
	if u, err := url.Parse(trim(d.GetUrl())); err == nil {
		parts = append(parts, u.Host)
	}
	return trim(strings.Join(parts, " "))
}
