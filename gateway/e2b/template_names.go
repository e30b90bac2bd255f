package e2b

import (
	"cmp"
	"strings"

	"github.com/google/uuid"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A templateID is [PROJECT/]NAME[:TAG], where a build's id can stand for the tag. A template's id is its name.

const (
	interpreterTemplate, nativeInterpreter = "code-interpreter-v1", "python"
	defaultTag                             = "default"
)

var builtinTemplates = map[string]string{controlplane.DefaultTemplate: controlplane.DefaultTemplate, interpreterTemplate: nativeInterpreter}

// swapTag turns a client's tag into Hutch's, and back. Each one's default is an ordinary tag to the other.
func swapTag(tag string) string {
	switch tag {
	case defaultTag:
		return controlplane.DefaultTag
	case controlplane.DefaultTag:
		return defaultTag
	}
	return tag
}

// nativeTags refuses a tag that would be taken for a build's id.
func nativeTags(tags []string) (native []string, _ error) {
	for _, tag := range tags {
		if tag = strings.TrimSpace(tag); nativeBuild(tag) != "" {
			return nil, invalid("the tag %q has the form of a build's id", tag)
		}
		native = append(native, swapTag(tag))
	}
	return native, nil
}

// buildID is the same bits as a UUID, which the Python clients insist on.
func buildID(native string) string { return uuid.UUID(ids.Bits(native)).String() }

// nativeBuild returns "" for what is no build's id.
func nativeBuild(text string) string {
	id, err := uuid.Parse(text)
	if err != nil || !strings.EqualFold(id.String(), text) {
		return ""
	}
	return ids.Of(id)
}

func noTemplate(text string) *fault.Error {
	return fault.New(fault.TemplateNotFound, "template '%.200s' not found", text)
}

func (c *call) project() string { return c.who.Describe().Project }

// version reads a templateID. A namespace that is not the caller's stays in the name, which nothing then has.
func (c *call) version(text string) (v controlplane.Version, err error) {
	name, tag, tagged := strings.Cut(strings.TrimSpace(text), ":")
	if v.Name = strings.ToLower(name); strings.Contains(name, "/") {
		v.Name = strings.TrimPrefix(v.Name, c.project()+"/")
	}
	if v.Name == "" || tagged && tag == "" {
		return v, invalid("%.200q is not a template's name", text).Remedy("Write NAME or NAME:TAG.")
	} else if v.Build = nativeBuild(tag); v.Build == "" {
		v.Tag = swapTag(tag)
	}
	return v, nil
}

// builtin returns the native name of the built-in template that a version means, or "".
func builtin(v controlplane.Version) string {
	if v.Build != "" || v.Tag != "" && v.Tag != controlplane.DefaultTag {
		return ""
	}
	return builtinTemplates[v.Name]
}

// resolve asks nothing about a built-in template.
func (c *call) resolve(text string) (controlplane.Resolved, error) {
	v, err := c.version(text)
	if name := builtin(v); err != nil || name != "" {
		return controlplane.Resolved{Template: name}, err
	}
	return c.plane.Resolve(c.ctx, c.who, v)
}

// planOrigin says what the sandbox starts from.
func (n *creation) planOrigin() error {
	from, err := n.resolve(cmp.Or(n.asked.TemplateID, controlplane.DefaultTemplate))
	if err != nil {
		return err
	}
	req, shape := n.req, from.Shape
	if shape.MaxVCPU != 0 && req.GetVcpu() > shape.MaxVCPU {
		return invalid("cpuCount is %d, and the template's maxCpuCount is %d", req.GetVcpu(), shape.MaxVCPU)
	} else if shape.MaxMemoryMiB != 0 && req.GetMemoryMib() > shape.MaxMemoryMiB {
		return invalid("memoryMB is %d, and the template's maxMemoryMB is %d", req.GetMemoryMib(), shape.MaxMemoryMiB)
	}
	req.Template, req.Snapshot = from.Template, from.Snapshot
	req.Vcpu, req.MemoryMib, req.DiskMib = cmp.Or(req.Vcpu, unlessZero(shape.VCPU)), cmp.Or(req.MemoryMib, unlessZero(shape.MemoryMiB)), unlessZero(shape.DiskMiB)
	return nil
}

func unlessZero(n int32) *int32 {
	if n == 0 {
		return nil
	}
	return &n
}

// templateFilter returns the native name of the template whose sandboxes a list is to have.
func (c *call) templateFilter(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	v, err := c.version(text)
	if err == nil && (v.Build != "" || v.Tag != "" && v.Tag != controlplane.DefaultTag) {
		err = unsupported("template with a tag, in a list of sandboxes")
	}
	return cmp.Or(builtin(v), v.Name), err
}

// templateName is what clients call a sandbox's template.
func templateName(s *hutchv1.Sandbox) string {
	if s.Template == nativeInterpreter {
		return interpreterTemplate
	}
	return s.Template
}
