package console

import (
	"maps"
	"slices"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
	"hutch.dev/hutch/web"
)

func (c *console) placement(v *visit) error {
	placement, err := c.Plane.GetPlacement(v.Context(), v.who, &hutchv1.GetPlacementRequest{})
	if err != nil {
		return err
	}
	templates := slices.AppendSeq(c.templateNames(v, false), maps.Keys(placement.TemplateMinTiers))
	slices.Sort(templates)
	v.render(web.PlacementPage(v.frame, web.Placement{
		Placement: placement, Templates: slices.Compact(templates), CanManage: v.who.Can(controlplane.OrgManage),
	}))
	return nil
}

func (c *console) setMinTier(v *visit) error {
	req := &hutchv1.SetMinTierRequest{MinTier: v.PostFormValue("min_tier"), Template: v.PostFormValue("template")}
	if _, err := change(v, c.Plane.SetMinTier, req); err != nil {
		c.fail(v, err)
		return c.placement(v)
	}
	return v.done("/placement", "The floor is saved. It holds for new sandboxes.")
}
