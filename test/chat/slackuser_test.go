package chat_test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/test/rig"
)

// words returns all that a person reads.
func (m slackMessage) words() string {
	words := []string{m.text}
	for _, kind := range []string{"plain_text", "mrkdwn", "text"} {
		for _, found := range find(m.blocks, kind) {
			words = append(words, at[string](found, "text"))
		}
	}
	return strings.Join(words, "\n")
}

// button returns nil if the message has no such button.
func (m slackMessage) button(actionID string) object {
	for _, button := range find(m.blocks, "button") {
		if button["action_id"] == actionID {
			return button
		}
	}
	return nil
}

func (s *fakeSlack) matching(match func(slackMessage) bool) (found []slackMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if match(*m) {
			found = append(found, *m)
		}
	}
	return found
}

func (s *fakeSlack) await(match func(slackMessage) bool, phrases ...string) slackMessage {
	s.t.Helper()
	var found []slackMessage
	rig.Eventually(s.t, fmt.Sprintf("a message with %q", phrases), func() bool {
		found = s.matching(func(m slackMessage) bool { return match(m) && hasAll(m.words(), phrases...) })
		return found != nil
	})
	return found[0]
}

func isCard(h api.Handle) func(slackMessage) bool {
	return func(m slackMessage) bool {
		return m.user == "" && m.thread == "" && hasAll(m.words(), string(h.ID)+"|Details")
	}
}

// card waits until the intent's card has every phrase.
func (s *fakeSlack) card(h api.Handle, phrases ...string) slackMessage {
	s.t.Helper()
	return s.await(isCard(h), phrases...)
}

// told waits for a private message.
func (s *fakeSlack) told(user string, phrases ...string) slackMessage {
	s.t.Helper()
	return s.await(func(m slackMessage) bool { return m.user == user }, phrases...)
}

func (s *fakeSlack) heard(text string) bool {
	return locked(&s.mu, func() bool { return slices.ContainsFunc(s.wire, func(r string) bool { return hasAll(r, text) }) })
}

func (s *fakeSlack) interaction(kind, user string) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	trigger := rand.Text()
	s.triggers[trigger] = true
	return object{"type": kind, "trigger_id": trigger, "team": object{"id": ourTeam}, "user": object{"id": user, "team_id": ourTeam, "name": strings.ToLower(user)}}
}

// press returns what Slack sends for a button of a card.
func (s *fakeSlack) press(user string, card slackMessage, actionID string) object {
	s.t.Helper()
	if card.button(actionID) == nil {
		s.t.Fatalf("the card has no %s button: %s", actionID, card.words())
	}
	payload := s.interaction("block_actions", user)
	payload["container"] = object{"channel_id": card.channel, "message_ts": card.ts}
	payload["actions"] = []any{object{"type": "button", "block_id": "decide", "action_id": actionID, "value": card.button(actionID)["value"]}}
	return payload
}

// submit gives a reason in the next modal that opens.
func (s *fakeSlack) submit(user, text string) object {
	s.t.Helper()
	return s.fill(user, map[string]string{"Reason": text})
}

// fill returns what Slack sends for the next modal that opens, once the fields with these labels have been typed over.
// Of a list, it picks the option that starts with the text.
func (s *fakeSlack) fill(user string, typed map[string]string) object {
	s.t.Helper()
	rig.Eventually(s.t, "a modal", func() bool { return locked(&s.mu, func() bool { return len(s.views) > 0 }) })
	view := locked(&s.mu, func() (first object) { first, s.views = s.views[0], s.views[1:]; return first })
	values := object{}
	for _, input := range find(view, "input") {
		element := at[object](input, "element")
		state := object{"type": element["type"], "value": element["initial_value"]}
		text, changed := typed[at[string](input, "label", "text")]
		if options := at[[]any](element, "options"); options != nil {
			state["selected_options"] = slices.DeleteFunc(options, func(o any) bool { return !strings.HasPrefix(at[string](o, "text", "text"), text) })
		} else if changed {
			state["value"] = text
		}
		values[at[string](input, "block_id")] = object{at[string](element, "action_id"): state}
	}
	view["state"], view["blocks"] = object{"values": values}, nil
	payload := s.interaction("view_submission", user)
	payload["view"] = view
	return payload
}

// refused sends a form, and waits for the refusal. That is in the acknowledgement, unless the machine was too slow for it.
func (s *fakeSlack) refused(to *rig.Node, submission object, phrase string) {
	s.t.Helper()
	if ack := s.deliver(to, submission); !hasAll(ack, "errors", phrase) {
		s.told(at[string](submission, "user", "id"), phrase)
	}
}

func signSlack(secret string, when time.Time, payload object) (http.Header, string) {
	body, stamp := url.Values{"payload": {encode(payload)}}.Encode(), strconv.FormatInt(when.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + stamp + ":" + body))
	return http.Header{
		"Content-Type": {"application/x-www-form-urlencoded"}, "X-Slack-Request-Timestamp": {stamp},
		"X-Slack-Signature": {fmt.Sprintf("v0=%x", mac.Sum(nil))},
	}, body
}

// deliver sends a signed callback, and returns the acknowledgement.
func (s *fakeSlack) deliver(to *rig.Node, payload object) string {
	s.t.Helper()
	header, body := signSlack(signingSecret, time.Now(), payload)
	status, ack := post(s.t, to.URL+"/slack/interactions", header, body)
	if status != http.StatusOK {
		s.t.Fatalf("the callback got HTTP %d %s", status, ack)
	}
	return ack
}

func (s *fakeSlack) connection() *websocket.Conn {
	s.t.Helper()
	select {
	case conn := <-s.sockets:
		s.t.Cleanup(func() { _ = conn.Close() })
		return conn
	case <-time.After(rig.Patience):
		s.t.Fatal("nothing connected in Socket Mode")
		return nil
	}
}

// push sends an envelope, and returns the acknowledgement.
func (s *fakeSlack) push(conn *websocket.Conn, payload object) (ack object) {
	s.t.Helper()
	id := rand.Text()
	rig.Must(s.t, conn.WriteJSON(object{"type": "interactive", "envelope_id": id, "payload": payload, "accepts_response_payload": true}))
	rig.Must(s.t, conn.SetReadDeadline(time.Now().Add(rig.Patience)))
	rig.Must(s.t, conn.ReadJSON(&ack))
	if ack["envelope_id"] != id {
		s.t.Fatalf("the acknowledgement is %v, want one of %s", ack, id)
	}
	return ack
}
