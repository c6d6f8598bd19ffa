// Package deploy says what each service may do in NATS. Everything else in this
// directory is configuration; "go test ./deploy -update" writes nats/accounts.conf from this file.
package deploy

import (
	_ "embed" // For the template.
	"io"
	"slices"
	"strings"
	"text/template"
)

// A grant is a subject that some services may send requests to.
type grant struct {
	Subject string
	// Many is set if one request has many answers.
	Many bool
	to   string
}

const everyone = "mcp approver executor audit"

// store is all that reaches the streams. A new subject or request in internal/store needs a row here.
var store = []grant{
	{Subject: "nodgate.intent.*.*", to: "mcp approver executor"},
	{Subject: "nodgate.notes.*", to: everyone},
	{Subject: "nodgate.control.*", to: "approver"},
	{Subject: "nodgate.rate.*", to: "mcp"},
	{Subject: "nodgate.ledger.binding.*", to: "mcp"},
	{Subject: "nodgate.ledger.account.*", to: "executor"},
	{Subject: "nodgate.audit.log", to: "audit"},
	{Subject: "$KV.DECISIONS.*", to: "approver executor"},
	{Subject: "$KV.CHANNELS.>", to: "approver"},
	{Subject: "nodgate.sheet.*", to: "mcp audit"},
	// The first process to start begins the keychain.
	{Subject: "nodgate.keys.chain", to: "mcp approver executor"},
	{Subject: "nodgate.keys.escrow", to: "mcp"},
	{Subject: "nodgate.keys.account", to: "executor"},
	{Subject: "nodgate.holder.*", to: everyone},
	{Subject: "$KV.META.extent", to: everyone},
	{Subject: "$KV.META.bookmark.mcp", to: "mcp"},
	{Subject: "$KV.META.bookmark.approver", to: "approver"},
	{Subject: "$KV.META.bookmark.executor", to: "executor"},
	{Subject: "$KV.META.bookmark.audit", to: "audit"},
	{Subject: "$KV.META.people.*.*", to: "mcp approver"},
	{Subject: "$KV.META.catalog.*", to: "executor"},
	{Subject: "$KV.META.account.*", to: "executor"},
	{Subject: "$KV.META.home.*", to: "executor"},
	{Subject: "$KV.META.policy.*", to: everyone},
	{Subject: "$KV.META.audit.>", to: "audit"},
	{Subject: "$KV.META.retention.*", to: "audit"},

	{Subject: "$JS.API.INFO", to: everyone},
	{Subject: "$JS.API.STREAM.INFO.*", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.INTENTS", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.KV_META", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.AUDIT", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.KEYS", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.HOLDERS", to: everyone},
	{Subject: "$JS.API.STREAM.MSG.GET.RATES", to: "mcp"},
	{Subject: "$JS.API.STREAM.MSG.GET.LEDGER", to: "mcp approver executor"},
	{Subject: "$JS.API.STREAM.MSG.GET.KV_DECISIONS", to: "approver executor"},
	{Subject: "$JS.API.STREAM.MSG.GET.KV_CHANNELS", to: "approver"},
	{Subject: "$JS.API.DIRECT.GET.INTENTS", Many: true, to: everyone},
	{Subject: "$JS.API.DIRECT.GET.LEDGER", Many: true, to: "mcp executor"},
	{Subject: "$JS.API.DIRECT.GET.KV_META", Many: true, to: "approver executor"},
	{Subject: "$JS.API.CONSUMER.CREATE.INTENTS.>", to: everyone},
	{Subject: "$JS.API.CONSUMER.DELETE.INTENTS.*", to: everyone},
	{Subject: "$JS.API.CONSUMER.MSG.NEXT.INTENTS.*", Many: true, to: everyone},
	{Subject: "$JS.API.CONSUMER.CREATE.KV_META.>", to: everyone},
	{Subject: "$JS.API.CONSUMER.DELETE.KV_META.*", to: everyone},
	{Subject: "$JS.API.CONSUMER.MSG.NEXT.KV_META.*", Many: true, to: everyone},
	// Retention runs in the audit service.
	{Subject: "$JS.API.STREAM.PURGE.INTENTS", to: "audit"},
	{Subject: "$JS.API.STREAM.MSG.DELETE.KEYS", to: "audit"},
}

// executors is what they answer, from internal/relay.
var executors = []grant{
	{Subject: "nodgate.relay.call", to: "mcp"},
	{Subject: "nodgate.relay.read", to: "mcp"},
	{Subject: "nodgate.relay.arrive", to: "mcp"},
	{Subject: "nodgate.relay.accounts", to: "approver"},
	{Subject: "nodgate.relay.preview", to: "mcp approver"},
}

// approvers is what they answer.
var approvers = []grant{{Subject: "nodgate.relay.disclose", to: "audit"}, {Subject: "nodgate.relay.lend", to: "executor"}}

// agents is what the mcp service answers.
var agents = []grant{{Subject: "nodgate.relay.amend", to: "approver"}, {Subject: "nodgate.relay.unattended", to: "approver"}}

// Local is the subject as the service's own account knows it. Every account has a $JS.API already.
func (g grant) Local() string { return strings.Replace(g.Subject, "$JS.API.", "STORE.API.", 1) }

// Accounts lists those that may import the subject.
func (g grant) Accounts() string { return strings.ToUpper(strings.ReplaceAll(g.to, " ", ", ")) }

//go:embed nats/accounts.conf.tmpl
var accounts string

// WriteAccounts writes the accounts section of the NATS configuration.
func WriteAccounts(w io.Writer) error {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"upper": strings.ToUpper,
		"of": func(service string, grants []grant) []grant {
			return slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return !slices.Contains(strings.Fields(g.to), service) })
		},
	}).Parse(accounts)).Execute(w, struct {
		Services                            []string
		Store, Executors, Approvers, Agents []grant
	}{strings.Fields(everyone), store, executors, approvers, agents})
}
