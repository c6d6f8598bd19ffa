package slack

import (
	"context"
	"errors"
	"slices"

	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/internal/intent"
)

// An origin is where Slack says that a click comes from. An org-wide install sends no team.
type origin struct{ team, userTeam, enterprise string }

// member reports whether a user belongs to the workspace, or to its Enterprise Grid organisation.
// In a shared channel either team can be an outsider's, and in Grid a member's is any one of their workspaces.
func (a *App) member(ctx context.Context, user string, from origin) (bool, error) {
	teams := slices.DeleteFunc([]string{from.team, from.userTeam}, func(id string) bool { return id == "" })
	if slices.Equal(slices.Compact(teams), []string{a.cfg.Team}) {
		return true, nil
	} else if from.enterprise == "" {
		return false, nil
	}
	if from.team != a.cfg.Team {
		bot, err := a.api.AuthTestContext(ctx)
		if err != nil || bot.EnterpriseID != from.enterprise {
			return false, a.unanswered(err)
		}
	}
	// The click looks the same for a colleague and for a guest from outside, so Slack is asked about those who are not listed.
	if _, listed := a.cfg.Approvers[user]; listed || from.userTeam == from.enterprise {
		return true, nil
	}
	profile, err := a.api.GetUserInfoContext(ctx, user)
	if err != nil {
		return false, a.unanswered(err)
	}
	return profile.Enterprise.EnterpriseID == from.enterprise && !profile.IsStranger, nil
}

// unanswered returns nil if Slack has given a definite no.
func (a *App) unanswered(err error) error {
	if err == nil {
		return nil
	}
	a.desk.Log.Warn("asking Slack whether a user is in the organisation, which takes the scope users:read", "error", err)
	if _, definite := errors.AsType[slack.SlackErrorResponse](err); definite {
		return nil
	}
	return intent.Refuse(intent.CodeUnavailable, "Slack did not say who you are, so nothing was decided. Try again.")
}
