package e2b

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	secretIDPrefix = "sec_"
	// A placeholder has a secret's name, or randomPrefix and its alias.
	placeholderStart, placeholderEnd, randomPrefix = "${e2b.secrets.", "}", "v2."
)

func (d *door) mountSecrets(r chi.Router) {
	r.Post("/secrets", d.withKey(createSecret))
	r.Get("/secrets", d.withKey(listSecrets))
	r.Get("/secrets/{secret}", d.withKey(getSecret))
	r.Post("/secrets/{secret}", d.withKey(updateSecret))
	r.Delete("/secrets/{secret}", d.withKey(deleteSecret))
}

type secretInfo struct {
	SecretID       string            `json:"secretID"`
	Name           string            `json:"name"`
	CurrentVersion int32             `json:"currentVersion"`
	Metadata       map[string]string `json:"metadata"`
	CreatedAt      time.Time         `json:"createdAt"`
	UpdatedAt      time.Time         `json:"updatedAt"`
	Randomized     bool              `json:"randomizedPlaceholder"`
	Placeholder    string            `json:"placeholder,omitempty"`
}

func infoOf(e *controlplane.SecretEntry, withPlaceholder bool) secretInfo {
	info := secretInfo{
		SecretID: secretIDPrefix + e.ID, Name: e.Name, CurrentVersion: e.Version, Metadata: map[string]string{},
		CreatedAt: e.CreatedAt.UTC(), UpdatedAt: e.UpdatedAt.UTC(), Randomized: e.Aliased,
	}
	if maps.Copy(info.Metadata, e.Metadata); withPlaceholder && e.Aliased {
		info.Placeholder = placeholderStart + randomPrefix + e.Alias + placeholderEnd
	} else if withPlaceholder {
		info.Placeholder = placeholderStart + e.Name + placeholderEnd
	}
	return info
}

// secretRef leaves what is no id to be a name, as a native secret's may start like one.
func (c *call) secretRef() controlplane.SecretRef {
	if id, ok := strings.CutPrefix(c.param("secret"), secretIDPrefix); ok && ids.Valid(id) {
		return controlplane.SecretRef{ID: id}
	}
	return controlplane.SecretRef{Name: c.param("secret")}
}

func createSecret(c *call) error {
	var asked struct {
		Name, Value           string
		Metadata              map[string]string
		RandomizedPlaceholder bool
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	name := strings.ToLower(asked.Name)
	if strings.HasPrefix(name, secretIDPrefix) {
		return invalid("a secret's name can't start with %s, which is reserved for ids", secretIDPrefix)
	}
	made, err := c.plane.AddSecret(c.step(&hutchv1.PutSecretRequest{Name: name, Value: asked.Value}), c.who, controlplane.NewSecret{
		Name: name, Value: secret.New(asked.Value), Metadata: asked.Metadata, Aliased: asked.RandomizedPlaceholder, IdempotencyKey: c.r.Header.Get("Idempotency-Key"),
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, infoOf(made, true))
}

func updateSecret(c *call) error {
	var asked struct {
		Value    string
		Metadata map[string]string
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	e, err := c.plane.RotateSecret(c.step(&hutchv1.PutSecretRequest{Value: asked.Value}), c.who, c.secretRef(), secret.New(asked.Value), asked.Metadata)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, infoOf(e, false))
}

func getSecret(c *call) error {
	query, err := c.query("includePlaceholder")
	if err != nil {
		return err
	}
	writes := c.who.Can(controlplane.SecretsWrite)
	include := writes
	if text := query.Get("includePlaceholder"); text != "" {
		if include, err = strconv.ParseBool(text); err != nil {
			return invalid("includePlaceholder is %.30q", text).Remedy("Use true or false.")
		}
	}
	e, err := c.plane.FindSecret(c.step(nil), c.who, c.secretRef())
	if err != nil {
		return err
	} else if include && !writes {
		return fault.New(fault.PermissionDenied, "a secret's placeholder needs the permission %s", controlplane.SecretsWrite)
	}
	return c.reply(http.StatusOK, infoOf(e, include))
}

func listSecrets(c *call) error {
	query, err := c.query("limit", "nextToken")
	if err != nil {
		return err
	}
	size, err := number(query, "limit", 32)
	if err != nil {
		return err
	}
	entries, next, err := c.plane.PageSecrets(c.step(nil), c.who, int32(size), query.Get("nextToken"))
	if err != nil {
		return err
	}
	infos := make([]secretInfo, len(entries))
	for i, e := range entries {
		infos[i] = infoOf(e, c.who.Can(controlplane.SecretsWrite))
	}
	return replyPage(c, infos, next)
}

func deleteSecret(c *call) error {
	if err := c.plane.RemoveSecret(c.step(nil), c.who, c.secretRef()); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}
