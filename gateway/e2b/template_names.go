package e2b

import hutchv1 "hutch.dev/hutch/proto/hutch/v1"

var builtinTemplates = map[string]string{"code-interpreter-v1": "python"}

// planOrigin says what the sandbox starts from.
func (n *creation) planOrigin() error {
	n.req.Template = templateFilter(n.asked.TemplateID)
	return nil
}

// templateFilter returns the native name of the template whose sandboxes a list is to have.
func templateFilter(name string) string {
	if native, ok := builtinTemplates[name]; ok {
		return native
	}
	return name
}

// templateName is what clients call a sandbox's template.
func templateName(s *hutchv1.Sandbox) string { return s.Template }
