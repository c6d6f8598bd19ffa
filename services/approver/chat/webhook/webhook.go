// Package webhook sends a tenant's events to a URL, as Standard Webhooks or as
// cards for Teams, and takes the decisions that a bot relays.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

const (
	eventWorkers      = 8
	teamsRemindBefore = 5 * time.Minute
)

// A Hook is one entry of the configuration's webhooks.
type Hook struct {
	name string
	cfg  endpoint.Webhook
	url  string
	// Each direction has its own key, so that whoever reads events cannot decide.
	outgoing, incoming *standardwebhooks.Webhook
	desk               *chat.Desk
}

// New reveals the secrets, and does no I/O.
func New(name string, cfg endpoint.Webhook) (*Hook, error) {
	h := &Hook{name: name, cfg: cfg}
	var urlErr, outErr, inErr error
	h.url, urlErr = cfg.URL.RevealURL()
	h.outgoing, outErr = signer(cfg.Secret)
	if cfg.Relay != nil {
		h.incoming, inErr = signer(cfg.Relay.Secret)
	}
	return h, errors.Join(urlErr, outErr, inErr)
}

func signer(secret endpoint.Secret) (*standardwebhooks.Webhook, error) {
	key, err := secret.RevealWebhookKey()
	if key == "" {
		return nil, err
	}
	return standardwebhooks.NewWebhook(key)
}

// Open adds the relay's route, and returns the work that the hook does in the background.
func (h *Hook) Open(ctx context.Context, opts chat.Options, tenant string, router web.Router) (func(context.Context), error) {
	h.desk = &chat.Desk{Options: opts, Channel: "webhook:" + h.name, Tenant: tenant, Home: h.name}
	if h.cfg.Relay != nil {
		h.desk.Approvers = h.cfg.Relay.Approvers
		router.Mux.Handle("POST /webhooks/"+h.name+"/decisions", router.Handler(h.relay))
	}
	if h.url == "" {
		return func(context.Context) {}, nil
	}
	if h.cfg.Format == endpoint.Teams {
		notifier, err := chat.NewBoardNotifier(ctx, h.desk, teams{h}, teamsRemindBefore)
		return notifier.Run, err
	}
	notifier, err := chat.NewNotifier(ctx, h.desk, events{h}, eventWorkers)
	return notifier.Run, err
}

// A Decision is the body of POST /webhooks/NAME/decisions.
type Decision struct {
	chat.Verdict
	// Plan stands in the place of the intent, for a verdict on a plan.
	Plan intent.ID `json:"plan,omitempty"`
	// User is the bot's ID for the person, and a key of relay.approvers.
	User string `json:"user"`
}

func (h *Hook) relay(w http.ResponseWriter, r *http.Request) error {
	body, err := chat.ReadBody(w, r)
	if err != nil {
		return err
	}
	if h.incoming.Verify(body, r.Header) != nil {
		return h.desk.TurnAway("The signature is missing, wrong, or more than five minutes old.")
	}
	var d Decision
	if err := json.Unmarshal(body, &d, json.RejectUnknownMembers(true)); err != nil {
		return intent.Refuse(intent.CodeInvalid, "The body is not a decision: %.300s", err.Error())
	} else if d.ID != "" && d.Plan != "" {
		return intent.Refuse(intent.CodeInvalid, "Name an intent or a plan, not both.")
	}
	d.ID = cmp.Or(d.ID, d.Plan)
	if err := h.desk.Once(r.Context(), r.Header.Get(standardwebhooks.HeaderWebhookID)); err != nil {
		return err
	}
	result, err := h.desk.Decide(r.Context(), chat.User{ID: d.User}, d.Verdict)
	if err != nil {
		return err
	}
	web.WriteJSON(w, result)
	return nil
}
