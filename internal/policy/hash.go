package policy

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

const operationFields = "Request Encoding Query Headers Body Outcome "

// hashedFields lists, in order, the fields of each section that are hashed whether or not they are set.
// Stored intents and allowances depend on these lists, so they never change.
var hashedFields = map[reflect.Type]string{
	reflect.TypeFor[config.Operation]():     operationFields,
	reflect.TypeFor[config.Preview]():       operationFields + "Tool Arguments BindError Fields Show IfMatch",
	reflect.TypeFor[config.Reconcile]():     operationFields + "Tool Arguments Succeeded Failed",
	reflect.TypeFor[config.Directory]():     "Backend " + operationFields + "Check",
	reflect.TypeFor[config.OutcomeRule]():   "When Is Message",
	reflect.TypeFor[config.Result]():        "Fields Schema",
	reflect.TypeFor[endpoint.OAuth]():       "TokenURL ClientID ClientSecret SecretIn Scopes Params",
	reflect.TypeFor[endpoint.Azure]():       "Identity Scope ClientID",
	reflect.TypeFor[endpoint.ClientTLS]():   "CA Cert Key",
	reflect.TypeFor[config.Backend]():       "HTTP MCP Prefix Expose Resources Prompts Concurrency Breaker",
	reflect.TypeFor[endpoint.HTTPBackend](): "BaseURL Idempotent Headers IdempotencyHeader OAuth Azure TLS Timeout RetryFor",
	reflect.TypeFor[endpoint.MCPBackend]():  "Command Env Dir URL Headers Interactive Timeout",
	reflect.TypeFor[endpoint.Breaker]():     "Failures Cooldown",
	reflect.TypeFor[config.Exposure]():      "Prefix Expose Resources Prompts",
	reflect.TypeFor[config.ReadRule]():      "Match Roles",
	reflect.TypeFor[config.ExposeRule](): "Match ErrorMeans Owner Roles Wait Approval Summary Preview Budgets Unique Reconcile RateLimit " +
		"AuditFields Concurrency Limits Retention Sensitive SlackChannel MattermostChannel",
	reflect.TypeFor[config.Approval]():   "Roles Quorum OneFromEach AllowSelf RequireUser StepUp DecideWithin RunWithin MaxAllow Rules",
	reflect.TypeFor[config.Rule]():       "Name When Refuse Quorum Roles OneFromEach StepUp",
	reflect.TypeFor[config.Budget]():     "Sum Max Per By",
	reflect.TypeFor[config.Unique]():     "Key For",
	reflect.TypeFor[config.ToolLimits](): "ArgumentBytes Depth ArrayLength ResultBytes",
	reflect.TypeFor[keep]():              "Always Unique Charged Unattended",
}

// settings writes part of a configuration as JSON, for hashing. A section has its hashedFields, and then
// by name those of its other fields that are set. A new field therefore changes no hash until it is used.
func settings[T any](section T) string { return settingsOf(reflect.ValueOf(section)) }

func settingsOf(v reflect.Value) string {
	var parts []string
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && !v.IsNil():
		return settingsOf(v.Elem())
	case kind == reflect.Slice && v.Type() != reflect.TypeFor[jsontext.Value]():
		for i := range v.Len() {
			parts = append(parts, settingsOf(v.Index(i)))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case kind == reflect.Map:
		values := map[string]reflect.Value{}
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			parts = append(parts, settings(key)+":"+settingsOf(values[key]))
		}
	case kind == reflect.Struct && v.Type() != reflect.TypeFor[endpoint.Secret]():
		for _, name := range fieldsToHash(v) {
			parts = append(parts, `"`+name+`":`+settingsOf(v.FieldByName(name)))
		}
	default:
		data, err := json.Marshal(v.Interface(), jsonv1.FormatDurationAsNano(true))
		if err != nil {
			panic("policy: a configuration that loaded cannot be written: " + err.Error())
		}
		return string(data)
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func fieldsToHash(section reflect.Value) []string {
	always := strings.Fields(hashedFields[section.Type()])
	var set []string
	for _, field := range reflect.VisibleFields(section.Type()) {
		if field.IsExported() && !field.Anonymous && !slices.Contains(always, field.Name) && !section.FieldByIndex(field.Index).IsZero() {
			set = append(set, field.Name)
		}
	}
	slices.Sort(set)
	return append(always, set...)
}

// Settings changes with anything that a reload applies. Version covers only the tools.
func (p *Policy) Settings() string {
	parts := []string{p.Version, settings(p.Limits), settings(p.cfg.Retention), settings(p.cfg.Tools), settings(p.cfg.AcceptLapses)}
	for _, name := range slices.Sorted(maps.Keys(p.backends)) {
		parts = append(parts, p.backends[name].Version)
	}
	return intent.Hash(parts...)
}

// Access changes with the settings that say who may call and decide, which only a start applies.
func (p *Policy) Access() string {
	return intent.Hash(settings(p.cfg.Issuers), settings(p.cfg.Inbox), settings(p.cfg.Slack), settings(p.cfg.Mattermost))
}
