package sink

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// slackErrors are the answers that are worth passing on.
var slackErrors = []string{
	"action_prohibited", "channel_is_archived", "channel_not_found", "invalid_blocks", "invalid_payload", "invalid_token", "no_active_hooks",
	"no_service", "no_service_id", "no_team", "posting_to_general_channel_denied", "rate_limited", "team_disabled", "user_not_found",
}

// sendSlack uses rich text, whose text elements have no markup: a mention or a link is an element of another type.
// The top-level text does have markup, and so only Hutch's own words.
func (s *Sink) sendSlack(ctx context.Context, m Message) (string, error) {
	type object = map[string]any
	parent := func(kind string, elements ...object) object { return object{"type": kind, "elements": elements} }
	heading := func(words, link string) object {
		return parent("rich_text_section",
			object{"type": "text", "text": words + " ", "style": object{"bold": true}}, object{"type": "link", "url": link, "text": "Open in Hutch"})
	}
	d := s.digest(m)
	var blocks []object
	for _, t := range d.stories {
		parts := []object{heading(t.title, t.link)}
		if t.facts != nil {
			parts = append(parts, parent("rich_text_preformatted", object{"type": "text", "text": strings.Join(t.facts, "\n")}))
		}
		blocks = append(blocks, parent("rich_text", parts...))
	}
	if d.more != "" {
		blocks = append(blocks, parent("rich_text", heading(d.more, d.moreLink)))
	}
	body := marshal(object{"text": d.subject, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
	return "", s.post(ctx, m, http.Header{"Content-Type": {"application/json"}}, body, func(answer []byte) string {
		switch word := strings.TrimSpace(string(answer)); {
		case word == "ok":
			return ""
		case slices.Contains(slackErrors, word):
			return word
		}
		return "the answer is not an incoming webhook's"
	})
}
