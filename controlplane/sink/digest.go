package sink

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	// mostStories is how many notifications a message spells out. It counts the rest.
	mostStories = 10
	// mostQuoted is how many characters of a value are shown.
	mostQuoted = 300
)

// digest is a message for people.
type digest struct {
	subject string
	stories []story
	// more says what has been left out, and moreLink where that is.
	more, moreLink string
}

// story is one notification. Its title is Hutch's own, and its facts are anyone's.
type story struct {
	title, link string
	facts       []string
}

// digest puts requests for approval first, so that no flood buries one.
func (s *Sink) digest(m Message) digest {
	var requests, others []item
	for _, it := range m.items {
		if it.Action == "approval.request" {
			requests = append(requests, it)
		} else {
			others = append(others, it)
		}
	}
	var d digest
	for _, it := range slices.Concat(requests, others)[:min(m.Len(), mostStories)] {
		d.stories = append(d.stories, s.story(it))
	}
	if d.subject = d.stories[0].title; m.Len() > 1 {
		if d.subject = fmt.Sprint(m.Len(), " notifications"); requests != nil {
			d.subject += fmt.Sprint(", ", len(requests), " asking for approval")
		}
	}
	if d.moreLink = s.ConsoleURL + "/audit"; len(requests) > mostStories {
		d.moreLink = s.ConsoleURL + "/approvals"
	}
	if m.Len() > mostStories {
		d.more = fmt.Sprintf("And %d more.", m.Len()-mostStories)
	}
	return d
}

func (s *Sink) story(it item) story {
	if it.words != "" {
		return story{title: it.words, link: s.ConsoleURL + "/sinks"}
	}
	var details map[string]any
	_ = json.Unmarshal(it.Details, &details)
	detail := func(name string) string {
		text, _ := details[name].(string)
		return text
	}
	t := story{link: s.link(it.Record)}
	add := func(name, value string) {
		if value != "" && value != "{}" {
			t.facts = append(t.facts, name+": "+quote(value))
		}
	}
	action := actionName(detail("action"))
	switch notification(it.Record) {
	case "approval.request":
		t.title = "Approval needed: " + action
		add("What", detail("summary"))
		add("Why", detail("reason"))
		add("Rule", cmp.Or(detail("rule"), it.Rule))
		add("Expires", detail("expires_at"))
	case "approval.decide":
		if t.title = "Rejected: " + action; strings.HasPrefix(detail("decision"), "approve") {
			t.title = "Approved: " + action
		}
		add("What", detail("summary"))
		add("Note", detail("note"))
	case "approval.expire":
		t.title = "Timed out: " + action
		add("What", detail("summary"))
		add("Note", detail("note"))
	case "audit.retention_warning":
		t.title = "Old audit records will soon be pruned"
		add("Older than", detail("older_than"))
		add("Pruned after", detail("prune_at"))
	case "sandbox.deletion_notice":
		t.title = "A paused sandbox will soon be deleted, unless it is resumed"
	case "sandbox.lost":
		t.title = "A sandbox is lost"
		add("Since", detail("since"))
		add("Restorable after", detail("restorable_at"))
		add("From", strings.TrimSpace(cmp.Or(detail("source"), "nothing")+" "+detail("source_at")))
	case "sandbox.checkpoint_failed":
		t.title = "A sandbox's checkpoints are failing"
		add("Why", detail("error"))
	case "node.lost":
		t.title = "A node is lost"
		add("Node", detail("name"))
		add("Last heard", detail("heard_at"))
	case "suspension.begin", "suspension.end":
		if t.title = "A suspension has begun"; it.Action == "suspension.end" {
			t.title = "A suspension has been lifted"
		}
		add("Kind", detail("kind"))
		add("Key", detail("key_id"))
		add("Why", detail("reason"))
	case "suspension.deletion_notice":
		t.title = "The org's data will soon be deleted, unless its suspension is lifted"
		add("Deleted at", detail("delete_at"))
	default:
		t.title = "For your notice: " + actionName(it.Action)
		add("Inputs", string(it.Details))
		add("Rule", it.Rule)
	}
	if it.Action == "approval.decide" && detail("by") != "" {
		add("By", detail("by"))
	} else if it.Actor.ID != "" {
		add("By", it.Actor.Kind+" "+it.Actor.ID)
	}
	add("Sandbox", it.SandboxID)
	add("Time", it.At.UTC().Format(time.RFC3339))
	return t
}

// actionName is safe in a title.
func actionName(name string) string {
	if name == "" || len(name) > 60 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz._") != "" {
		return "an action"
	}
	return name
}

// unlink keeps a reader's program from making a link of an address that an agent chose.
var unlink = strings.NewReplacer("://", "[:]//", "www.", "www[.]", "WWW.", "WWW[.]", "mailto:", "mailto[:]")

// quote returns the start of text as one line, in which every character can be seen.
func quote(text string) string {
	var out strings.Builder
	count := 0
	for _, r := range text {
		shown := string(r)
		if !unicode.IsGraphic(r) {
			shown = strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		}
		if count += len([]rune(shown)); count > mostQuoted {
			out.WriteString("… (cut)")
			break
		}
		out.WriteString(shown)
	}
	return unlink.Replace(out.String())
}
