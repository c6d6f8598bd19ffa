package mattermost

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// A pass proves where a callback comes from, since Mattermost signs none. A
// button's never leaves the server. A dialog's reaches the person's browser,
// so it is good only for that person's answer to that form.
type pass struct {
	chat.Ticket
	Action chat.Action `json:"verdict"`
	User   string      `json:"user,omitempty"`
	Name   string      `json:"name,omitempty"`
	Proof  string      `json:"proof"`
}

func (b *Bot) seal(p pass) pass {
	mac := hmac.New(sha256.New, []byte(b.token))
	mac.Write([]byte(intent.Hash("nodgate mattermost v1", string(p.ID), string(p.Digest), string(p.Action), p.User, p.Name)))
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
	UserID    string `json:"user_id"`
	UserName  string `json:"user_name"`
	TriggerID string `json:"trigger_id"`
	Context   pass   `json:"context"`
	State     string `json:"state"`
	Cancelled bool   `json:"cancelled"`
	// Submission has a text, a boolean or null for each element.
	Submission map[string]jsontext.Value `json:"submission"`
}

type reply struct {
	// Private answers a click, and Error a dialog.
	Private string `json:"ephemeral_text,omitempty"`
	Error   string `json:"error,omitempty"`
	// AsWritten keeps the server from making links and mentions of Slack's markup in the text.
	AsWritten bool `json:"skip_slack_parsing,omitzero"`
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
	if c.Context.Action == chat.Approve {
		err = b.desk.Submit(r.Context(), user, c.Context.Ticket, chat.Approve, nil)
	} else {
		err = b.openDialog(r.Context(), user, c)
	}
	answer := reply{AsWritten: true}
	if err != nil {
		text, link := b.desk.Explain(user, err)
		if answer.Private = "nodgate says:" + verbatim(text); link != "" {
			answer.Private = text + " [Link your account](" + link + ")"
		}
	}
	web.WriteJSON(w, answer)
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
	if err := b.desk.Submit(r.Context(), user, p.Ticket, p.Action, answersOf(c)); err != nil {
		text, _ := b.desk.Explain(user, err)
		answer.Error = unlinked.Replace(text)
	}
	web.WriteJSON(w, answer)
	return nil
}
