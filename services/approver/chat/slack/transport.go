package slack

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// callback serves POST /slack/interactions.
func (a *App) callback(w http.ResponseWriter, r *http.Request) error {
	body, err := chat.ReadBody(w, r)
	if err != nil {
		return err
	}
	verifier, err := slack.NewSecretsVerifier(r.Header, a.signingSecret)
	if err == nil {
		_, _ = verifier.Write(body) // A hash takes anything.
		err = verifier.Ensure()
	}
	if err != nil {
		return a.desk.TurnAway("The signature is missing, wrong, or more than five minutes old.")
	}
	var payload slack.InteractionCallback
	form, err := url.ParseQuery(string(body))
	if err != nil || payload.UnmarshalJSON([]byte(form.Get("payload"))) != nil {
		return intent.Refuse(intent.CodeInvalid, "The body is not a form with an interaction as its payload.")
	}
	// What was signed names the request. The signature would not: it can be spelt in either letter case.
	if ack := a.interact(r.Header.Get("X-Slack-Request-Timestamp")+":"+string(body), &payload); ack != nil {
		web.WriteJSON(w, ack)
	}
	return nil
}

// listen holds a Socket Mode connection until ctx ends. The library reconnects, unless Slack refuses the token.
func (a *App) listen(ctx context.Context) {
	socket := socketmode.New(a.api)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		for err := socket.RunContext(ctx); ctx.Err() == nil; err = socket.RunContext(ctx) {
			a.desk.Log.Error("Slack refuses Socket Mode; check slack.app_token", "error", err)
			if !pace.Sleep(ctx, time.Minute) {
				return
			}
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-socket.Events:
			switch data := event.Data.(type) {
			case *slack.ConnectionErrorEvent:
				a.desk.Log.Warn("connecting to Slack", "error", data.ErrorObj)
			case slack.InteractionCallback:
				running.Go(func() {
					ack := socketmode.Response{EnvelopeID: event.Request.EnvelopeID}
					if body := a.interact(string(event.Request.Payload), &data); body != nil {
						ack.Payload = body
					}
					_ = socket.SendCtx(ctx, ack) // This fails only at shutdown.
				})
			}
		}
	}
}
