package endpoint

import "time"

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
	Email   string   `yaml:"email"`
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
