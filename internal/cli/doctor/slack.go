package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
)

func (e *exam) slack(ctx context.Context) {
	slack := e.cfg.Slack
	if slack == nil || !e.runs(gateway.Approver) {
		return
	}
	token, botErr := slack.BotToken.RevealToken()
	_, signingErr := slack.SigningSecret.RevealToken()
	_, appErr := slack.AppToken.RevealToken()
	if err := errors.Join(botErr, signingErr, appErr); err != nil {
		if e.explained("slack", err, "give the approver service this secret"); botErr != nil {
			return
		}
	}
	var answer struct {
		OK     bool   `json:"ok"`
		Error  string `json:"error"`
		TeamID string `json:"team_id"`
		User   string `json:"user"`
	}
	var header http.Header
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, slack.APIURL+"auth.test", nil)
	if err == nil {
		request.Header.Set("Authorization", "Bearer "+token)
		header, err = fetch(request, &answer)
	}
	scopes := strings.Split(strings.ReplaceAll(header.Get("X-OAuth-Scopes"), " ", ""), ",")
	switch {
	case err != nil:
		e.report("slack", Failed, "see that slack.api_url can be reached from here", "%v", err)
	case !answer.OK:
		e.report("slack", Failed, "install the app in the workspace, and set slack.bot_token to its Bot User OAuth Token", "auth.test answered %.50q", answer.Error)
	case answer.TeamID != slack.Team:
		e.report("slack", Failed, "correct slack.team, or use that workspace's token", "the token is for team %.50q, not %q", answer.TeamID, slack.Team)
	case scopes[0] != "" && !slices.Contains(scopes, "chat:write"):
		e.report("slack", Failed, "add the scope to the app, and install it again", "the token lacks the scope chat:write")
	default:
		e.ok("slack", "signed in to %s as %.80q", answer.TeamID, answer.User)
	}
}

// fetch decodes an answer in JSON. It follows no redirect, which could take a token elsewhere.
func fetch[T any](request *http.Request, answer *T) (http.Header, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", request.URL.Redacted(), response.StatusCode)
	}
	return response.Header, json.UnmarshalRead(http.MaxBytesReader(nil, response.Body, 1<<20), answer)
}
