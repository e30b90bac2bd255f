package web

import (
	"net/url"
	"path"
	"strings"

	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Sandbox is what all of a sandbox's tabs show.
type Sandbox struct {
	*hutchv1.Sandbox
	// Tab is "" for the overview.
	Tab, LiveURL string
}

// URL returns the address of one of its tabs or actions.
func (s Sandbox) URL(part string) string { return strings.TrimSuffix("/sandboxes/"+s.Id+"/"+part, "/") }

func (s Sandbox) tabs(f Frame) (links []Link) {
	for _, tab := range []struct {
		label, name string
		open        bool
	}{
		{"Overview", "", true},
		{"Terminal", "terminal", canUseTerminal(f)},
		{"Files", "files", f.Can("files.read")},
		{"Processes", "processes", f.Can("process.read")},
		{"Previews", "previews", true},
		{"Timeline", "timeline", true},
		{"Network", "network", true},
	} {
		if tab.open {
			links = append(links, Link{Label: tab.label, URL: s.URL(tab.name), Current: tab.name == s.Tab})
		}
	}
	return links
}

func canUseTerminal(f Frame) bool { return f.Can("process.exec") && f.Can("process.read") }

// choices returns the links that narrow a tab by a parameter.
func (s Sandbox) choices(parameter, chosen string, values []string, suffix string) []Link {
	links := []Link{{Label: "all", URL: s.URL(s.Tab), Current: chosen == ""}}
	for _, value := range values {
		links = append(links, Link{Label: value + suffix, URL: s.URL(s.Tab) + "?" + parameter + "=" + value, Current: value == chosen})
	}
	return links
}

// Overview is a sandbox's first tab.
type Overview struct {
	Sandbox
	Metrics *hutchv1.Metrics
	// Family has it and its relatives, oldest first. FamilyCut means that there are more.
	Family    []*hutchv1.Sandbox
	FamilyCut bool
	// ForkKey makes a form that is sent twice fork once. It is empty for someone who may not fork.
	ForkKey string
}

// forks returns the family by parent. Its first member is under "".
func (o Overview) forks() map[string][]*hutchv1.Sandbox {
	known, forks := map[string]bool{}, map[string][]*hutchv1.Sandbox{}
	for _, s := range o.Family {
		known[s.Id] = true
	}
	for _, s := range o.Family {
		if known[s.ParentId] {
			forks[s.ParentId] = append(forks[s.ParentId], s)
		} else {
			forks[""] = append(forks[""], s)
		}
	}
	return forks
}

// Timeline is the tab of what a sandbox did.
type Timeline struct {
	Sandbox
	// Kinds are those that the visitor may see.
	Kinds         []string
	Kind, NextURL string
	Entries       []*hutchv1.TimelineEntry
}

// SandboxNetwork is the tab of a sandbox's connections, rules and secrets.
type SandboxNetwork struct {
	Sandbox
	Form RulesForm
	// Lendable are the names of the vault's secrets that it doesn't have.
	Lendable         []string
	List             *hutchv1.ListConnectionsResponse
	Verdicts         []string
	Verdict, NextURL string
}

// Processes is the tab of a sandbox's commands, newest first.
type Processes struct {
	Sandbox
	Running, Ended []*hutchv1.Process
	// Shells says whose terminal a process is, by id.
	Shells map[string]string
}

// Files is the tab of a sandbox's files.
type Files struct {
	Sandbox
	Dir string
	// Listed means that Dir could be read. List has its entries from the place From, of Total.
	Listed      bool
	List        []*hutchv1.FileInfo
	From, Total int
	NextURL     string
}

// DirURL returns the address that shows a sandbox's directory.
func DirURL(sandboxID, dir string) string {
	return "/sandboxes/" + sandboxID + "/files?path=" + url.QueryEscape(dir)
}

func (d Files) downloadURL(frame Frame, file *hutchv1.FileInfo) string {
	query := url.Values{"path": {path.Join(d.Dir, file.Name)}, "in": {frame.Place()}}
	if file.Type == "directory" {
		query.Set("tree", "1")
	}
	return d.URL("file") + "?" + query.Encode()
}

// crumbs returns the directories from the root down to Dir.
func (d Files) crumbs() []Link {
	links, dir := []Link{{Label: "/", URL: DirURL(d.Id, "/")}}, ""
	for name := range strings.FieldsFuncSeq(d.Dir, func(r rune) bool { return r == '/' }) {
		dir += "/" + name
		links = append(links, Link{Label: name, URL: DirURL(d.Id, dir)})
	}
	links[len(links)-1].Current = true
	return links
}

// Explain returns an error as a line of text, for a script to show.
func Explain(e *fault.Error) string {
	if e.Cause != e.Code.Describe().Cause {
		return visible(sentence(e.Message) + " " + e.Cause)
	}
	return visible(sentence(e.Message))
}
