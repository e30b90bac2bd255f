package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountTemplates(r chi.Router) {
	r.Post("/v3/templates", d.withKey(requestBuild))
	r.Get("/templates/{template}/files/{hash}", d.withKey(offerUpload))
	r.Put(uploadPath, d.uploadFiles)
	r.Post("/v2/templates/{template}/builds/{build}", d.withKey(startBuild))
	r.Get("/templates/{template}/builds/{build}/status", d.withKey(getBuildStatus))
	r.Get("/templates/{template}/builds", d.withKey(listBuilds))
	r.Get("/v2/templates", d.withKey(listTemplates))
	r.Get("/v2/templates/{template}", d.withKey(getTemplate))
	r.Get("/templates/aliases/{template}", d.withKey(findAlias))
	r.Delete("/templates/{template}", d.withKey(deleteTemplate))
	r.Post("/templates/tags", d.withKey(assignTags))
	r.Delete("/templates/tags", d.withKey(removeTags))
	r.Get("/templates/{template}/tags", d.withKey(getTags))
	r.Post("/sandboxes/{id}/snapshots", d.withKey(createSnapshot))
	r.Get("/snapshots", d.withKey(listSnapshots))
}

// history returns that of the template in the path, under the name that the client knows.
func (c *call) history() (*controlplane.TemplateHistory, controlplane.Version, error) {
	v, err := c.version(c.param("template"))
	if err != nil {
		return nil, v, err
	}
	h, err := c.plane.GetTemplateHistory(c.step(&hutchv1.GetTemplateRequest{Template: v.Name}), c.who, cmp.Or(builtinTemplates[v.Name], v.Name))
	if err == nil {
		h.Name = v.Name
	}
	return h, v, err
}

func hasTag(b *controlplane.PastBuild, tags ...string) bool {
	return slices.ContainsFunc(b.Tags, func(t controlplane.AssignedTag) bool { return slices.Contains(tags, t.Tag) })
}

func isReady(b *controlplane.PastBuild) bool { return b.State == controlplane.BuildSucceeded }

func isDefault(b *controlplane.PastBuild) bool { return hasTag(b, controlplane.DefaultTag) }

// newest returns the newest build that a test is true of, or nil.
func newest(h *controlplane.TemplateHistory, test func(*controlplane.PastBuild) bool) *controlplane.PastBuild {
	if i := slices.IndexFunc(h.Builds, test); i >= 0 {
		return h.Builds[i]
	}
	return nil
}

type buildSize struct {
	BuildID      string `json:"buildID"`
	CPUCount     int32  `json:"cpuCount"`
	MemoryMB     int32  `json:"memoryMB"`
	DiskSizeMB   int32  `json:"diskSizeMB"`
	MaxCPUCount  int32  `json:"maxCpuCount,omitempty"`
	MaxMemoryMB  int32  `json:"maxMemoryMB,omitempty"`
	AgentVersion string `json:"envdVersion"`
}

func sizeOf(b *controlplane.PastBuild) buildSize {
	s := b.Shape
	return buildSize{
		buildID(b.ID), cmp.Or(s.VCPU, limits.DefaultVCPU), cmp.Or(s.MemoryMiB, limits.DefaultMemoryMiB), cmp.Or(s.DiskMiB, limits.DefaultDiskMiB),
		s.MaxVCPU, s.MaxMemoryMiB, agentVersion,
	}
}

type listedBuild struct {
	buildSize
	Status     string     `json:"status"`
	CreatedAt  time.Time  `json:"createdAt"`
	UpdatedAt  time.Time  `json:"updatedAt"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
	Tags       []string   `json:"tags"`
}

func describeBuild(b *controlplane.PastBuild) listedBuild {
	l := listedBuild{sizeOf(b), statusOf(b.State), b.CreatedAt, valueOr(b.EndedAt, b.CreatedAt), b.EndedAt, []string{}}
	for _, t := range b.Tags {
		l.Tags = append(l.Tags, swapTag(t.Tag))
	}
	return l
}

type templateSummary struct {
	TemplateID    string     `json:"templateID"`
	Names         []string   `json:"names"`
	Aliases       []string   `json:"aliases"`
	Public        bool       `json:"public"`
	IsDefault     bool       `json:"isDefault"`
	BuildStatus   string     `json:"buildStatus"`
	BuildCount    int        `json:"buildCount"`
	SpawnCount    int64      `json:"spawnCount"`
	CreatedAt     time.Time  `json:"createdAt"`
	UpdatedAt     time.Time  `json:"updatedAt"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	// CreatedBy is required, and may be null.
	CreatedBy *struct{} `json:"createdBy"`
}

func (c *call) summarize(h *controlplane.TemplateHistory) templateSummary {
	last := h.Builds[0]
	forDefault := newest(h, func(b *controlplane.PastBuild) bool {
		return isDefault(b) || slices.Contains(b.Wanted, controlplane.DefaultTag)
	})
	s := templateSummary{
		TemplateID: h.Name, Names: []string{c.project() + "/" + h.Name}, Aliases: []string{h.Name}, Public: h.Builtin, IsDefault: h.Builtin,
		BuildStatus: statusOf(cmp.Or(forDefault, last).State), BuildCount: len(h.Builds), SpawnCount: h.Sandboxes, LastSpawnedAt: h.LatestSandbox,
		CreatedAt: h.Builds[len(h.Builds)-1].CreatedAt, UpdatedAt: valueOr(last.EndedAt, last.CreatedAt),
	}
	if h.Builtin {
		s.Names, s.BuildCount = s.Aliases, 0
	}
	return s
}

func getTemplate(c *call) error {
	h, _, err := c.history()
	if err != nil {
		return err
	}
	detail := struct {
		templateSummary
		DefaultBuild *listedBuild `json:"defaultBuild,omitempty"`
	}{templateSummary: c.summarize(h)}
	if b := newest(h, isDefault); b != nil {
		detail.DefaultBuild = new(describeBuild(b))
	}
	return c.reply(http.StatusOK, detail)
}

func listTemplates(c *call) error {
	query, err := c.query("limit", "nextToken")
	size, errSize := number(query, "limit", 32)
	if err = cmp.Or(err, errSize); err != nil {
		return err
	}
	page, next, err := c.plane.ListTemplateHistories(c.step(nil), c.who, int32(size), query.Get("nextToken"))
	if err != nil {
		return err
	}
	type listed struct {
		templateSummary
		buildSize
	}
	var items []listed
	for _, h := range page {
		items = append(items, listed{c.summarize(h), sizeOf(cmp.Or(newest(h, isDefault), newest(h, isReady), h.Builds[0]))})
	}
	return replyPage(c, items, next)
}

func listBuilds(c *call) error {
	query, err := c.query("limit", "nextToken", "statuses", "tags")
	size, errSize := number(query, "limit", 32)
	list := func(name string) []string {
		return strings.FieldsFunc(strings.Join(query[name], ","), func(r rune) bool { return r == ',' })
	}
	statuses := list("statuses")
	tags, errTags := nativeTags(list("tags"))
	if err = cmp.Or(err, errSize, errTags); err != nil {
		return err
	}
	for _, status := range statuses {
		if !slices.Contains([]string{statusWaiting, statusBuilding, statusReady, statusFailed}, status) {
			return invalid("there is no status %.30q", status).Remedy("Use waiting, building, ready or error.")
		}
	}
	h, _, err := c.history()
	if err != nil {
		return err
	}
	page, next, err := h.Page(int32(size), query.Get("nextToken"), func(b *controlplane.PastBuild) bool {
		return (len(statuses) == 0 || slices.Contains(statuses, statusOf(b.State))) && (len(tags) == 0 || hasTag(b, tags...))
	})
	if err != nil {
		return err
	}
	var items []listedBuild
	for _, b := range page {
		items = append(items, describeBuild(b))
	}
	return replyPage(c, items, next)
}

// findAlias knows no template whose builds have all failed, so that a program that builds what is missing tries again.
func findAlias(c *call) error {
	h, v, err := c.history()
	found := err == nil && nil != newest(h, func(b *controlplane.PastBuild) bool {
		if v.Tag != "" || v.Build != "" {
			return hasTag(b, v.Tag) || b.ID == v.Build && isReady(b)
		}
		return isReady(b) || statusOf(b.State) == statusBuilding
	})
	if !found && (err == nil || fault.Is(err, fault.TemplateNotFound)) {
		var snapshots []controlplane.TaggedSnapshot
		if snapshots, err = c.snapshotsOf(v); err == nil && len(snapshots) == 0 {
			err = noTemplate(c.param("template"))
		}
	}
	if err != nil && c.explain(err).Code == http.StatusForbidden { // Which a client takes to mean that it exists.
		return withStatus(http.StatusBadRequest, err)
	} else if err != nil {
		return err
	}
	return c.reply(http.StatusOK, map[string]any{"templateID": v.Name, "public": found && h.Builtin})
}

// deleteTemplate deletes a snapshot or a template: with a tag that one, and without, all of the name.
func deleteTemplate(c *call) error {
	v, err := c.version(c.param("template"))
	if err != nil {
		return err
	} else if builtinTemplates[v.Name] != "" {
		return withStatus(http.StatusForbidden, invalid("the template %s is built in", v.Name).Remedy("Delete only your own."))
	} else if v.Build != "" {
		return unsupported("a build's id, in the name to delete")
	}
	deleted, err := c.deleteSnapshots(v)
	req := &hutchv1.DeleteTemplateRequest{Template: v.String()}
	switch {
	case err != nil || deleted:
	case ids.Valid(v.Name) && !c.who.Can(controlplane.TemplatesWrite): // A snapshot that is gone.
		err = noTemplate(c.param("template"))
	case v.Tag == "":
		err = c.plane.ForgetTemplate(c.step(req), c.who, v.Name)
	default:
		_, err = do(c, c.plane.DeleteTemplate, req)
	}
	// A snapshot can have a name that no template can.
	if fault.Is(err, fault.InvalidArgument) && v.Tag != "" {
		return noTemplate(c.param("template"))
	} else if err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}
