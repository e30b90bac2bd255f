package console

import (
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountJoining(router chi.Router) {
	router.Get(web.JoinTokensURL, c.page("Operator", c.signedIn(c.joinTokens)))
	for path, change := range map[string]func(*visit) error{
		web.JoinTokensURL: c.createJoinToken, web.JoinTokensURL + "/withdraw": c.withdrawJoinToken,
		web.NodesURL + "/{node}/revoke": c.revokeNode, web.NodesURL + "/{node}/remove": c.removeNode,
	} {
		router.Post(path, c.page("Operator", c.signedIn(change)))
	}
}

func (c *console) joinTokens(v *visit) error { return c.showJoinTokens(v, "") }

func (c *console) showJoinTokens(v *visit, secret string) error {
	list, err := c.Plane.ListJoinTokens(v.Context(), v.who, &hutchv1.ListJoinTokensRequest{PageSize: rowsPerPage, PageToken: v.FormValue("page")})
	if v.frame.Path = web.JoinTokensURL; err == nil {
		v.render(web.JoinTokensPage(v.frame, web.JoinTokens{List: list.Tokens, NextURL: v.nextURL(list.NextPageToken), Secret: secret, JoinURL: c.PublicURL}))
	}
	return err
}

func (c *console) createJoinToken(v *visit) error {
	req := &hutchv1.CreateJoinTokenRequest{
		MaxTier: v.PostFormValue("max_tier"), Name: v.PostFormValue("name"), Address: v.PostFormValue("address"), Org: v.PostFormValue("org"),
		Replace: v.PostFormValue("replace") != "", Labels: map[string]string{},
	}
	lifetime, err := v.number("lifetime_seconds")
	if lifetime != nil {
		req.LifetimeSeconds = *lifetime
	}
	for _, pair := range v.words("labels") {
		key, value, found := strings.Cut(pair, "=")
		if req.Labels[key] = value; !found {
			err = fault.New(fault.InvalidArgument, "a label is KEY=value").On("labels").Remedy("Write them as in zone=eu-1 gpu=yes.")
		}
	}
	var res *hutchv1.CreateJoinTokenResponse
	if err == nil {
		res, err = c.Plane.CreateJoinToken(v.Context(), v.who, req)
	}
	if err != nil {
		return c.refused(v, err, web.JoinTokensURL, c.joinTokens)
	}
	return c.showJoinTokens(v, res.Secret)
}

func (c *console) withdrawJoinToken(v *visit) error {
	if _, err := c.Plane.WithdrawJoinToken(v.Context(), v.who, &hutchv1.WithdrawJoinTokenRequest{Id: v.PostFormValue("id")}); err != nil {
		return c.refused(v, err, web.JoinTokensURL, c.joinTokens)
	}
	return v.done(web.JoinTokensURL, "The token is withdrawn.")
}

func (c *console) revokeNode(v *visit) error {
	name := chi.URLParam(v.Request, "node")
	res, err := c.Plane.RevokeNode(v.Context(), v.who, &hutchv1.RevokeNodeRequest{Name: name})
	if err != nil {
		return c.refused(v, err, web.NodeURL(name), c.node)
	}
	return v.done(web.NodeURL(name), "It is revoked. Sandboxes that it held: %d.", res.Sandboxes)
}

func (c *console) removeNode(v *visit) error {
	name := chi.URLParam(v.Request, "node")
	if _, err := c.Plane.RemoveNode(v.Context(), v.who, &hutchv1.RemoveNodeRequest{Name: name}); err != nil {
		return c.refused(v, err, web.NodeURL(name), c.node)
	}
	return v.done(web.NodesURL, "Removed %s.", name)
}
