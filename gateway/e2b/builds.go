package e2b

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
)

const statusWaiting, statusBuilding, statusReady, statusFailed = "waiting", "building", "ready", "error"

func statusOf(state string) string {
	switch state {
	case controlplane.BuildPending:
		return statusWaiting
	case "building", "canceling":
		return statusBuilding
	case controlplane.BuildSucceeded:
		return statusReady
	}
	return statusFailed
}

// usualShape is E2B's default, which older clients spell out.
var usualShape = controlplane.Shape{VCPU: 2, MemoryMiB: 1024}

// ownVersion reads the name that a template or a snapshot is to get.
func (c *call) ownVersion(text string) (controlplane.Version, error) {
	v, err := c.version(text)
	switch {
	case err != nil:
	case strings.Contains(v.Name, "/"):
		err = invalid("the namespace of %.200q is not this key's project, %s", text, c.project()).Remedy("Leave the namespace out.")
	case builtinTemplates[v.Name] != "" || v.Name == nativeInterpreter: // The org's own would replace the interpreter.
		err = invalid("the name %s is a built-in template's", v.Name).Remedy("Choose another.")
	case v.Build != "":
		err = invalid("the tag of %.200q has the form of a build's id", text)
	}
	return v, err
}

func requestBuild(c *call) error {
	var asked struct {
		Name, Alias                                                 string
		Tags                                                        []string
		CPUCount, MemoryMB, MaxCPUCount, MaxMemoryMB, MinFreeDiskMB *int32
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	v, err := c.ownVersion(cmp.Or(asked.Name, asked.Alias))
	tags, errTags := nativeTags(asked.Tags)
	free := valueOr(asked.MinFreeDiskMB, 0)
	if err = cmp.Or(err, errTags); err != nil {
		return err
	} else if min(valueOr(asked.CPUCount, 1), valueOr(asked.MemoryMB, 1), valueOr(asked.MaxCPUCount, 1), valueOr(asked.MaxMemoryMB, 1)) < 1 || free < 0 {
		return invalid("cpuCount, memoryMB and their maximums must be above 0, and minFreeDiskMb can't be below it")
	} else if v.Tag != "" || len(tags) == 0 {
		tags = append([]string{cmp.Or(v.Tag, controlplane.DefaultTag)}, tags...)
	}
	order := controlplane.BuildOrder{Name: v.Name, Tags: tags, Usual: usualShape}
	order.Asked.MaxVCPU, order.Asked.MaxMemoryMiB = valueOr(asked.MaxCPUCount, 0), valueOr(asked.MaxMemoryMB, 0)
	if n := valueOr(asked.CPUCount, usualShape.VCPU); n != usualShape.VCPU {
		order.Asked.VCPU = n
	}
	if n := valueOr(asked.MemoryMB, usualShape.MemoryMiB); n != usualShape.MemoryMiB {
		order.Asked.MemoryMiB = n
	}
	// A sandbox's disk holds only what it writes, so all of it is free at first. Clients promise only a best effort.
	if free > limits.DefaultDiskMiB {
		order.Usual.DiskMiB = min(free, limits.MaxDiskMiB)
	}
	id, err := c.plane.PrepareBuild(c.step(nil), c.who, order)
	if err != nil {
		return err
	}
	return c.reply(http.StatusAccepted, map[string]any{
		"templateID": v.Name, "buildID": buildID(id), "public": false,
		"names": []string{c.project() + "/" + v.Name}, "aliases": []string{v.Name}, "tags": clientTags(tags),
	})
}

const uploadPath = "/template-files"

func offerUpload(c *call) error {
	v, err := c.version(c.param("template"))
	if err != nil {
		return err
	}
	offer, err := c.plane.OfferUpload(c.step(nil), c.who, v.Name, c.param("hash"), e2benv.APIPath+uploadPath+"?token=")
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, map[string]any{"present": offer.Present, "url": offer.URL.Reveal()})
}

// uploadFiles takes no key, only the token in the URL that offerUpload gave.
func (d *door) uploadFiles(w http.ResponseWriter, r *http.Request) {
	var from controlplane.Uploader
	d.handle(func(c *call) (err error) {
		from, err = d.plane.UploaderOf(c.ctx, secret.New(r.URL.Query().Get("token")))
		return err
	}, func(c *call) error {
		if err := d.plane.UploadOffered(c.ctx, from, r.Body); err != nil {
			return err
		}
		return c.reply(http.StatusOK, nil)
	})(w, r)
}

type logEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
}

type buildStatus struct {
	TemplateID string       `json:"templateID"`
	BuildID    string       `json:"buildID"`
	Status     string       `json:"status"`
	Logs       []string     `json:"logs"`
	LogEntries []logEntry   `json:"logEntries"`
	Reason     *buildReason `json:"reason,omitempty"`
}

type buildReason struct {
	Message string `json:"message"`
	// Step has the client point at the line of the program that added it.
	Step string `json:"step,omitempty"`
}

var namedSteps = map[string]string{controlplane.FromField: "base", controlplane.StartField: "finalize"}

func getBuildStatus(c *call) error {
	query, err := c.query("logsOffset", "limit")
	skip, errSkip := number(query, "logsOffset", 32)
	most, errMost := number(query, "limit", 32)
	v, errName := c.version(c.param("template"))
	if err = cmp.Or(err, errSkip, errMost, errName); err != nil {
		return err
	}
	id := cmp.Or(nativeBuild(c.param("build")), c.param("build"))
	progress, err := c.plane.PollBuild(c.step(nil), c.who, v.Name, id, int32(skip), int32(cmp.Or(most, limits.PolledLines)))
	if err != nil {
		return err
	}
	status := buildStatus{TemplateID: v.Name, BuildID: buildID(id), Status: statusOf(progress.State), Logs: []string{}, LogEntries: []logEntry{}}
	for _, line := range progress.Lines {
		status.LogEntries = append(status.LogEntries, logEntry{line.At.UTC(), "info", line.Text})
	}
	if e := progress.Error; e != nil {
		status.Reason = &buildReason{strings.TrimSpace(e.Message + ". " + e.Cause + " " + e.Remediation), namedSteps[e.Field]}
		if number, ok := strings.CutPrefix(e.Field, controlplane.StepField); ok {
			status.Reason.Step = number
		}
	}
	return c.reply(http.StatusOK, status)
}
