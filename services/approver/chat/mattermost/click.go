package mattermost

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// A pass proves where a callback comes from, since Mattermost signs none. A
// button's never leaves the server. A dialog's reaches the person's browser,
// so it is good only for that person's denial.
type pass struct {
	chat.Ticket
	Verdict intent.Verdict `json:"verdict"`
	User    string         `json:"user,omitempty"`
	Name    string         `json:"name,omitempty"`
	Proof   string         `json:"proof"`
}

func (b *Bot) seal(p pass) pass {
	mac := hmac.New(sha256.New, []byte(b.token))
	mac.Write([]byte(intent.Hash("nodgate mattermost v1", string(p.ID), string(p.Digest), string(p.Verdict), p.User, p.Name)))
	p.Proof = hex.EncodeToString(mac.Sum(nil))
	return p
}

// check requires a genuine pass for the user, who is empty for a button's.
func (b *Bot) check(p pass, user string) error {
	if p.User != user || !hmac.Equal([]byte(p.Proof), []byte(b.seal(p).Proof)) {
		return b.desk.TurnAway("This did not come from one of nodgate's buttons.")
	}
	return nil
}

// A callback is a click or a submitted dialog.
type callback struct {
	UserID     string `json:"user_id"`
	UserName   string `json:"user_name"`
	TriggerID  string `json:"trigger_id"`
	Context    pass   `json:"context"`
	State      string `json:"state"`
	Cancelled  bool   `json:"cancelled"`
	Submission struct {
		Reason string `json:"reason"`
	} `json:"submission"`
}

type reply struct {
	// Private answers a click, and Error a dialog.
	Private string `json:"ephemeral_text,omitempty"`
	Error   string `json:"error,omitempty"`
}

func read(w http.ResponseWriter, r *http.Request) (c callback, err error) {
	body, err := chat.ReadBody(w, r)
	if err == nil && (json.Unmarshal(body, &c) != nil || c.UserID == "") {
		err = intent.Refuse(intent.CodeInvalid, "The body is not a callback of Mattermost's.")
	}
	return c, err
}

func (b *Bot) click(w http.ResponseWriter, r *http.Request) error {
	c, err := read(w, r)
	if err == nil {
		err = b.check(c.Context, "")
	}
	if err != nil {
		return err
	}
	user := chat.User{ID: c.UserID, Name: c.UserName}
	if c.Context.Verdict == intent.Approve {
		_, err = b.desk.Decide(r.Context(), user, c.Context.Ticket, intent.Approve, "")
	} else if _, err = b.desk.Identify(user); err == nil {
		err = b.askWhy(r, c)
	}
	var answer reply
	if err != nil {
		var link string
		if answer.Private, link = b.desk.Explain(user, err); link != "" {
			answer.Private += " [Link your account](" + link + ")"
		}
	}
	web.WriteJSON(w, answer)
	return nil
}

type (
	opening struct {
		TriggerID string `json:"trigger_id"`
		URL       string `json:"url"`
		Dialog    dialog `json:"dialog"`
	}
	dialog struct {
		Title       string  `json:"title"`
		SubmitLabel string  `json:"submit_label"`
		State       string  `json:"state"`
		Elements    []field `json:"elements"`
	}
	field struct {
		Name      string `json:"name"`
		Label     string `json:"display_name"`
		Type      string `json:"type"`
		Help      string `json:"help_text"`
		MaxLength int    `json:"max_length"`
	}
)

func (b *Bot) askWhy(r *http.Request, c callback) error {
	state, err := json.Marshal(b.seal(pass{Ticket: c.Context.Ticket, Verdict: intent.Deny, User: c.UserID, Name: c.UserName}))
	if err == nil {
		_, err = call(r.Context(), b, http.MethodPost, "/actions/dialogs/open", opening{
			TriggerID: c.TriggerID, URL: b.desk.PublicURL + dialogsPath,
			Dialog: dialog{Title: "Deny this request", SubmitLabel: "Deny", State: string(state), Elements: []field{
				{Name: "reason", Label: "Reason", Type: "textarea", Help: "The agent that asked reads this.", MaxLength: approver.MaxReason},
			}},
		})
	}
	if err != nil {
		b.desk.Log.Warn("asking for a reason in Mattermost", "error", err)
		return intent.Refuse(intent.CodeUnavailable, "Mattermost did not open the form for your reason, so nothing was decided. Press Deny again.")
	}
	return nil
}

func (b *Bot) submit(w http.ResponseWriter, r *http.Request) error {
	c, err := read(w, r)
	if err != nil || c.Cancelled {
		return err
	}
	var p pass
	_ = json.Unmarshal([]byte(c.State), &p) // What is not a pass fails the check.
	if err := b.check(p, c.UserID); err != nil {
		return err
	}
	var answer reply
	user := chat.User{ID: p.User, Name: p.Name}
	if _, err := b.desk.Decide(r.Context(), user, p.Ticket, intent.Deny, c.Submission.Reason); err != nil {
		answer.Error, _ = b.desk.Explain(user, err)
	}
	web.WriteJSON(w, answer)
	return nil
}
