package hutch

import (
	"context"
	"errors"
	"time"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// LoginOptions describe the token that Login asks for.
type LoginOptions struct {
	Name string
	// ExtraScopes are wanted besides those for using sandboxes.
	ExtraScopes []string
	// Show must tell the person to open the page, and to check that it has the code.
	Show func(page, code string)
}

const (
	loginPoll = time.Second
	// loginFailures is how many polls in a row may get no answer.
	loginFailures = 30
)

// Login returns a new personal token, once a person has agreed to it in the console. It needs no credential.
func Login(ctx context.Context, config Config, o LoginOptions) (string, error) {
	config.APIKey = "none"
	c, err := NewClient(config)
	if err != nil {
		return "", err
	}
	defer c.Close()
	started, err := call(ctx, c.login.StartLogin, &hutchv1.StartLoginRequest{Name: o.Name, ExtraScopes: o.ExtraScopes})
	if err != nil {
		return "", err
	}
	o.Show(started.Url, started.Code)
	for failures := 0; ; {
		res, err := call(ctx, c.login.PollLogin, &hutchv1.PollLoginRequest{Secret: started.Secret})
		if e, ok := errors.AsType[*Error](err); ok && e.Retryable && failures < loginFailures {
			failures++
		} else if failures = 0; err != nil || res.Token != "" {
			return res.GetToken(), err
		}
		select {
		case <-time.After(loginPoll):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Logout revokes the client's own personal token.
func (c *Client) Logout(ctx context.Context) error {
	_, err := call(ctx, c.login.EndLogin, &hutchv1.EndLoginRequest{})
	return err
}
