package console

import (
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) mountNodes(router chi.Router) {
	router.Get(web.NodesURL, c.page("Operator", c.signedIn(c.nodes)))
	router.Get(web.NodesURL+"/{node}", c.page("Operator", c.signedIn(c.node)))
	for path, change := range map[string]func(*visit, string) (*hutchv1.Node, string, error){
		"cordon": c.cordonNode, "uncordon": c.uncordonNode, "drain": c.drainNode, "cap": c.capNode, "labels": c.labelNode, "dedication": c.dedicateNode,
	} {
		router.Post(web.NodesURL+"/{node}/"+path, c.page("Operator", c.signedIn(func(v *visit) error {
			name := chi.URLParam(v.Request, "node")
			node, notice, err := change(v, name)
			if err != nil {
				return c.refused(v, err, web.NodeURL(name), c.node)
			}
			return v.done(web.NodeURL(node.Name), "%s", notice)
		})))
	}
}

func (c *console) nodes(v *visit) error {
	address, ctx := v.live()
	page := web.Nodes{Search: strings.TrimSpace(v.FormValue("search")), LiveURL: address}
	list, err := c.Plane.ListNodes(ctx, v.who, &hutchv1.ListNodesRequest{Search: page.Search, PageSize: rowsPerPage, PageToken: v.FormValue("page")})
	if err == nil {
		page.List, page.NextURL = list.Nodes, v.nextURL(list.NextPageToken)
		v.render(web.NodesPage(v.frame, page))
	}
	return err
}

func (c *console) node(v *visit) error {
	_, ctx := v.live() // Its address may be a refused form's.
	node, err := c.Plane.GetNode(ctx, v.who, &hutchv1.GetNodeRequest{Name: chi.URLParam(v.Request, "node")})
	if err == nil {
		v.frame.Title = node.Name
		v.render(web.NodePage(v.frame, node, web.NodeURL(node.Name)+"?live=1"))
	}
	return err
}

func (c *console) cordonNode(v *visit, name string) (*hutchv1.Node, string, error) {
	node, err := c.Plane.CordonNode(v.Context(), v.who, &hutchv1.CordonNodeRequest{Name: name})
	return node, "It takes no new sandboxes.", err
}

func (c *console) uncordonNode(v *visit, name string) (*hutchv1.Node, string, error) {
	node, err := c.Plane.UncordonNode(v.Context(), v.who, &hutchv1.UncordonNodeRequest{Name: name})
	return node, "It takes sandboxes again.", err
}

func (c *console) drainNode(v *visit, name string) (*hutchv1.Node, string, error) {
	node, err := c.Plane.DrainNode(v.Context(), v.who, &hutchv1.DrainNodeRequest{Name: name, AllowRestart: v.PostFormValue("allow_restart") != ""})
	return node, "Its sandboxes are being moved.", err
}

func (c *console) capNode(v *visit, name string) (*hutchv1.Node, string, error) {
	most, err := v.number("cap")
	notice := "Its cap is set."
	if err != nil {
		return nil, "", err
	} else if most == nil {
		most, notice = new(int32), "It has no cap."
	} else if *most < 1 {
		return nil, "", fault.New(fault.InvalidArgument, "a cap is at least 1").On("cap").Remedy("Leave it empty for none, or cordon the node.")
	}
	node, err := c.Plane.UpdateNode(v.Context(), v.who, &hutchv1.UpdateNodeRequest{Name: name, Cap: most})
	return node, notice, err
}

// labelNode changes one, so that a page that has long been open undoes nobody else's.
func (c *console) labelNode(v *visit, name string) (*hutchv1.Node, string, error) {
	req := &hutchv1.UpdateNodeRequest{Name: name}
	if key := v.PostFormValue("remove"); key != "" {
		req.Unlabel = []string{key}
	} else if key, value, found := strings.Cut(v.PostFormValue("label"), "="); found {
		req.Labels = map[string]string{strings.TrimSpace(key): strings.TrimSpace(value)}
	} else {
		return nil, "", fault.New(fault.InvalidArgument, "a label is KEY=value").On("label").Remedy("Write it as in zone=eu-1.")
	}
	node, err := c.Plane.UpdateNode(v.Context(), v.who, req)
	return node, "Its labels are changed.", err
}

func (c *console) dedicateNode(v *visit, name string) (*hutchv1.Node, string, error) {
	org, notice := strings.TrimSpace(v.PostFormValue("org")), "It is dedicated to that org."
	if org == "" {
		notice = "It is open to all orgs."
	}
	node, err := c.Plane.UpdateNode(v.Context(), v.who, &hutchv1.UpdateNodeRequest{Name: name, Org: &org})
	return node, notice, err
}
