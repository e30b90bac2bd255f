package server

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	adminEnv = "admin.env"
	devEnv   = "dev.env"
	// starterFile keeps the two files' secrets the same from start to start, though dev.env is removed in between.
	starterFile    = "starter.json"
	starterVersion = 1
)

type starter struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
	Key     string `json:"key"`
}

// writeEnvFiles writes the operator's token, and last the starter org's key. One that has been revoked is replaced,
// and so is one that lacks a scope that an upgrade has added.
func (d *dev) writeEnvFiles(ctx context.Context, r *replica) error {
	var s starter
	if data, err := os.ReadFile(d.path(starterFile)); err != nil || json.Unmarshal(data, &s) != nil || s.Version != starterVersion {
		s = starter{Version: starterVersion}
	}
	operator, _, err := r.plane.Operator(ctx)
	if err != nil {
		return err
	}
	for kind, value := range map[string]*string{controlplane.KindToken: &s.Token, controlplane.KindKey: &s.Key} {
		who, err := r.plane.Authenticate(ctx, secret.New(*value), kind)
		if fault.Is(err, fault.ProviderRequired) { // It works again once the operator has been through the org's provider.
			continue
		} else if fault.Is(err, fault.Unauthenticated) || err == nil && !slices.Equal(who.Grantable(kind), operator.Grantable(kind)) {
			var made *hutchv1.CreateCredentialResponse
			made, err = r.plane.CreateCredential(ctx, operator, &hutchv1.CreateCredentialRequest{Kind: kind, Name: "hutch dev", Scopes: operator.Grantable(kind)})
			*value = made.GetSecret()
		}
		if err != nil {
			return err
		}
	}
	saved, _ := json.Marshal(s)
	for _, file := range [][2]string{
		{starterFile, string(saved)},
		{adminEnv, fmt.Sprintf("HUTCH_URL=%s\nHUTCH_ORG=%s\nHUTCH_TOKEN=%s\n", r.publicURL, operator.Describe().OrgId, s.Token)},
		{devEnv, fmt.Sprintf("HUTCH_URL=%s\nHUTCH_API_KEY=%s\n%s", r.publicURL, s.Key, e2benv.Lines(r.publicURL, r.plane.PreviewDomain().Host(), s.Key))},
	} {
		if err := safefile.Write(d.path(file[0]), []byte(file[1])); err != nil {
			return err
		}
	}
	return nil
}
