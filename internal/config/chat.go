package config

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/endpoint"
)

var (
	slackTeam    = regexp.MustCompile(`^T[A-Z0-9]+$`)
	slackUser    = regexp.MustCompile(`^[UW][A-Z0-9]+$`)
	mattermostID = regexp.MustCompile(`^[a-z0-9]{26}$`)
)

func (d *decoder) checkChat(c *Config) {
	if s, at := c.Slack, (keyPath{"slack"}); s != nil {
		if u, err := endpoint.ParseSecureURL(s.APIURL); err != nil {
			d.fail(at.to("api_url"), "%w", err)
		} else if s.APIURL = strings.TrimRight(s.APIURL, "/") + "/"; strings.Trim(u.Path, "/") == "" {
			s.APIURL += "api/"
		}
		if !d.written(at.to("signing_secret")) && !d.written(at.to("app_token")) {
			d.fail(at.to("signing_secret"), "is missing; give it for HTTP callbacks, or app_token for Socket Mode")
		}
		if s.Team = strings.ToUpper(s.Team); !slackTeam.MatchString(s.Team) {
			d.fail(at.to("team"), "is not a workspace's ID; find one such as T0123 in the address of Slack in a browser")
		}
		s.Approvers = d.checkChatUsers(s.Approvers, strings.ToUpper, slackUser, at, "use Copy member ID in the person's profile")
	}
	if m, at := c.Mattermost, (keyPath{"mattermost"}); m != nil {
		d.checkSecureURL(m.URL, at.to("url"))
		m.URL = strings.TrimRight(m.URL, "/")
		if !mattermostID.MatchString(m.Channel) {
			d.fail(at.to("channel"), "is not a channel's ID; copy its 26 characters from View Info")
		}
		m.Approvers = d.checkChatUsers(m.Approvers, strings.ToLower, mattermostID, at, "copy its 26 characters from the System Console")
	}
	for name, hook := range c.Webhooks {
		at := keyPath{"webhooks", name}
		d.checkSpelling("webhook", name, at)
		switch sends := d.written(at.to("url")); {
		case !sends && hook.Relay == nil:
			d.fail(at.to("url"), "is missing; give it to send events, or relay to take decisions")
		case sends && hook.Format == endpoint.Events && !d.written(at.to("secret")):
			d.fail(at.to("secret"), "is missing; %s", endpoint.MakeWebhookKey)
		case hook.Format == endpoint.Teams && !c.Inbox.Enabled:
			d.fail(at.to("format"), "links to the inbox, which is off; switch that on, or use events")
		}
	}
}

// checkChatUsers returns the map with its IDs in the letter case that the service sends.
func (d *decoder) checkChatUsers(users map[string]endpoint.ChatUser, fold func(string) string, id *regexp.Regexp, at keyPath, fix string) map[string]endpoint.ChatUser {
	folded := map[string]endpoint.ChatUser{}
	for _, key := range slices.Sorted(maps.Keys(users)) {
		if _, repeated := folded[fold(key)]; repeated {
			d.fail(at.to("approvers", key), "is listed twice, in different letter case; keep one")
		} else if !id.MatchString(fold(key)) {
			d.fail(at.to("approvers", key), "is not a user's ID; %s", fix)
		}
		folded[fold(key)] = users[key]
	}
	return folded
}

// checkSensitive catches the misspelt name of an argument that is to be kept out of chat.
func (d *decoder) checkSensitive(tool *Tool, at keyPath) {
	var input struct {
		Properties map[string]jsontext.Value `json:"properties"`
	}
	if tool.Sensitive == nil || json.Unmarshal(tool.Input, &input) != nil || len(input.Properties) == 0 {
		return
	}
	for i, name := range tool.Sensitive {
		if _, declared := input.Properties[name]; !declared {
			d.fail(at.to("sensitive", strconv.Itoa(i)), "is not a top-level property of input; %s", suggest(name, slices.Sorted(maps.Keys(input.Properties))))
		}
	}
}
