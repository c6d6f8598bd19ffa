package doctor

import (
	"context"
	"slices"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/services/approver/chat/slack"
)

func (e *exam) slack(ctx context.Context) {
	settings := e.cfg.Slack
	if settings == nil || !e.runs(gateway.Approver) {
		return
	}
	app, err := slack.New(*settings)
	if err != nil {
		e.explained("slack", err, "give the approver service this secret")
		return
	}
	switch who, err := app.Identify(ctx); {
	case err != nil:
		e.report("slack", Failed, "see that slack.api_url can be reached from here", "%v", err)
	case who.Refusal != "":
		e.report("slack", Failed, "install the app in the workspace, and set slack.bot_token to its Bot User OAuth Token", "auth.test answered %.50q", who.Refusal)
	case who.Team != settings.Team:
		e.report("slack", Failed, "correct slack.team, or use that workspace's token", "the token is for team %.50q, not %q", who.Team, settings.Team)
	case who.Scopes != nil && !slices.Contains(who.Scopes, "chat:write"):
		e.report("slack", Failed, "add the scope to the app, and install it again", "the token lacks the scope chat:write")
	default:
		e.ok("slack", "signed in to %s as %.80q", who.Team, who.User)
	}
}
