package config

import (
	"encoding/base64"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Slack shows one tenant's requests in a workspace.
type Slack struct {
	BotToken Secret `yaml:"bot_token" need:"give the app's bot token, which starts with xoxb-"`
	// At least one of SigningSecret and AppToken is set.
	SigningSecret Secret `yaml:"signing_secret"`
	AppToken      Secret `yaml:"app_token"`
	// APIURL ends with a slash, and method names are added to it.
	APIURL string `yaml:"api_url" default:"https://slack.com/api/"`
	Team   string `yaml:"team" need:"give the workspace's ID, such as T0123"`
	Room   `yaml:",inline"`
}

// Mattermost shows one tenant's requests on a server.
type Mattermost struct {
	URL      string `yaml:"url" need:"give the server's address, such as https://chat.example.com"`
	BotToken Secret `yaml:"bot_token" need:"give a bot account's access token"`
	Room     `yaml:",inline"`
}

// A Room is where cards go, and who may press their buttons.
type Room struct {
	// Tenant is empty if the issuers have only one.
	Tenant       string              `yaml:"tenant"`
	Channel      string              `yaml:"channel" need:"give the ID of the channel that cards go to"`
	Approvers    map[string]ChatUser `yaml:"approvers"`
	RemindBefore time.Duration       `yaml:"remind_before" default:"5m" zero:"yes"`
}

// A ChatUser is the principal that a chat account stands for.
type ChatUser struct {
	Subject string   `yaml:"subject" need:"give the person's oid claim, or sub where there is none"`
	Name    string   `yaml:"name"`
	Roles   []string `yaml:"roles" need:"list the roles that the person holds in chat"`
}

// A Webhook sends one tenant's events to a URL, takes decisions from a bot, or both.
type Webhook struct {
	Tenant string        `yaml:"tenant"`
	URL    Secret        `yaml:"url"`
	Secret Secret        `yaml:"secret"`
	Format WebhookFormat `yaml:"format" default:"events" oneof:"events teams"`
	Relay  *Relay        `yaml:"relay"`
}

// WebhookFormat is what a webhook sends.
type WebhookFormat string

// The webhook formats.
const (
	Events WebhookFormat = "events"
	Teams  WebhookFormat = "teams"
)

// A Relay is a bot that passes on its users' decisions.
type Relay struct {
	Secret    Secret              `yaml:"secret" need:"give the whsec_ key that the bot signs with"`
	Approvers map[string]ChatUser `yaml:"approvers" need:"map the bot's user IDs to subjects and roles"`
}

var (
	slackTeam    = regexp.MustCompile(`^T[A-Z0-9]+$`)
	slackUser    = regexp.MustCompile(`^[UW][A-Z0-9]+$`)
	mattermostID = regexp.MustCompile(`^[a-z0-9]{26}$`)
)

func (d *decoder) checkChat(c *Config) {
	if s, at := c.Slack, (keyPath{"slack"}); s != nil {
		if u, err := parseSecureURL(s.APIURL); err != nil {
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
		if _, err := parseSecureURL(m.URL); err != nil {
			d.fail(at.to("url"), "%w", err)
		}
		m.URL = strings.TrimRight(m.URL, "/")
		if !mattermostID.MatchString(m.Channel) {
			d.fail(at.to("channel"), "is not a channel's ID; copy its 26 characters from View Info")
		}
		m.Approvers = d.checkChatUsers(m.Approvers, strings.ToLower, mattermostID, at, "copy its 26 characters from the System Console")
	}
	for name, hook := range c.Webhooks {
		at := keyPath{"webhooks", name}
		switch sends := d.written(at.to("url")); {
		case !backendName.MatchString(name):
			d.fail(at, "is not a valid webhook name; use only letters, digits, _ and -")
		case !sends && hook.Relay == nil:
			d.fail(at.to("url"), "is missing; give it to send events, or relay to take decisions")
		case sends && hook.Format == Events && !d.written(at.to("secret")):
			d.fail(at.to("secret"), "is missing; %s", makeWebhookKey)
		case hook.Format == Teams && !c.Inbox.Enabled:
			d.fail(at.to("format"), "links to the inbox, which is off; switch that on, or use events")
		}
	}
}

// checkChatUsers returns the map with its IDs in the letter case that the service sends.
func (d *decoder) checkChatUsers(users map[string]ChatUser, fold func(string) string, id *regexp.Regexp, at keyPath, fix string) map[string]ChatUser {
	folded := map[string]ChatUser{}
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

const makeWebhookKey = "make one with: echo whsec_$(openssl rand -base64 32)"

// RevealToken is Reveal without the line break that a file leaves at the end. An absent secret is "".
func (s Secret) RevealToken() (string, error) {
	return s.revealIf(func(string) error { return nil })
}

// RevealURL is RevealToken for an address whose query may hold a credential.
func (s Secret) RevealURL() (string, error) {
	return s.revealIf(func(value string) error {
		address, _, _ := strings.Cut(value, "?")
		_, err := parseSecureURL(address)
		return err
	})
}

// RevealWebhookKey is RevealToken for a Standard Webhooks key.
func (s Secret) RevealWebhookKey() (string, error) {
	return s.revealIf(func(value string) error {
		if key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(value, "whsec_")); err != nil || len(key) < 24 || len(key) > 64 {
			return errors.New("is not 24 to 64 bytes in base64; " + makeWebhookKey)
		}
		return nil
	})
}

func (s Secret) revealIf(check func(string) error) (string, error) {
	if s.template == nil {
		return "", nil
	}
	value, err := s.Reveal()
	if err != nil {
		return "", err
	}
	if value = strings.TrimSpace(value); value == "" || strings.ContainsFunc(value, illegalInHeader) {
		err = errors.New("is empty or has a control character; give the secret alone")
	} else {
		err = check(value)
	}
	if err != nil {
		return "", Problems{s.problem(err)}
	}
	return value, nil
}
