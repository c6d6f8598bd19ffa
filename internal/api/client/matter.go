package client

import (
	"context"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// A MatterList is a list of intents in which each plan stands once, for all its steps.
type MatterList struct {
	Matters []api.Matter
	// More is set if the limit may have left some out.
	More bool
	// Settings is as in [api.IntentList].
	Settings string
}

// Matters reads pages until it has limit matters or there are no more.
func (c *Client) Matters(ctx context.Context, filter Filter, limit int) (list MatterList, err error) {
	plans := map[intent.ID]bool{}
	for cursor := ""; ; {
		page, err := c.page(ctx, filter, max(limit, intent.MaxSteps), cursor)
		if err != nil {
			return list, err
		}
		list.Settings = page.Settings
		for _, in := range page.Intents {
			if in.Step != nil && plans[in.Step.Plan] {
				continue
			} else if list.More = len(list.Matters) == limit; list.More {
				return list, nil
			}
			m, err := c.withPlan(ctx, in)
			if err != nil {
				return list, err
			}
			list.Matters, plans[m.ID] = append(list.Matters, m), m.Plan != nil
		}
		if cursor = page.Next; cursor == "" {
			return list, nil
		}
	}
}

// withPlan returns the plan that an intent is a step of, unless retention has erased its start.
func (c *Client) withPlan(ctx context.Context, in api.Intent) (api.Matter, error) {
	if in.Step == nil {
		return api.Matter{Intent: in}, nil
	}
	m, err := c.planMatter(ctx, in.Step.Plan)
	if Code(err) == intent.CodeNotFound {
		return api.Matter{Intent: in}, nil
	}
	return m, err
}

func (c *Client) planMatter(ctx context.Context, id intent.ID) (api.Matter, error) {
	plan, err := Get[api.Plan](ctx, c, "/v1/plans/"+url.PathEscape(string(id)), nil)
	if err != nil {
		return api.Matter{}, err
	}
	return plan.Matter(), nil
}

// Matter returns the plan or the intent with the ID or prefix. A plan has the ID of its first step.
func (c *Client) Matter(ctx context.Context, prefix string) (api.Matter, error) {
	in, err := c.Intent(ctx, prefix)
	switch {
	case err == nil && in.Step != nil && in.Step.Plan == in.ID:
		return c.withPlan(ctx, in)
	case err == nil:
		return api.Matter{Intent: in}, nil
	case Code(err) != "" && Code(err) != intent.CodeNotFound:
		return api.Matter{}, err
	}
	// Somebody who decides only on a later step sees the plan, and not its first step alone.
	if id, whole := intent.ParseID(prefix); whole {
		if m, planErr := c.planMatter(ctx, id); planErr == nil {
			return m, nil
		}
	} else if id = c.planOfLaterStep(ctx, string(id)); id != "" {
		return c.planMatter(ctx, id)
	}
	return api.Matter{}, err
}

// planOfLaterStep returns the ID of a plan, if that is all that the prefix fits among the latest intents.
func (c *Client) planOfLaterStep(ctx context.Context, prefix string) (plan intent.ID) {
	if len(prefix) < minPrefix {
		return ""
	}
	list, _ := c.Intents(ctx, Filter{}, maxPage) // The caller has an error to tell already.
	for _, in := range list.Intents {
		switch {
		case strings.HasPrefix(string(in.ID), prefix):
			return ""
		case in.Step == nil || !strings.HasPrefix(string(in.Step.Plan), prefix):
		case plan != "" && plan != in.Step.Plan:
			return ""
		default:
			plan = in.Step.Plan
		}
	}
	return plan
}

// A Vote is a verdict with what goes with it.
type Vote struct {
	Verdict intent.Verdict
	Reason  string
	// Arguments are the whole new ones of an amendment.
	Arguments jsontext.Value
	// LeaveOut names the steps that the approval of a plan takes out.
	LeaveOut []intent.ID
}

// Cast votes on the exact call or plan that seen is, and returns how that then stands. After an amendment, that is the changed call.
func (c *Client) Cast(ctx context.Context, seen api.Matter, v Vote) (api.Matter, error) {
	if seen.Plan != nil {
		plan, err := Post[api.Plan](ctx, c, "/v1/plans/"+url.PathEscape(string(seen.ID))+"/decisions",
			api.PlanDecisionRequest{Verdict: v.Verdict, Digest: seen.Digest, Reason: v.Reason, LeaveOut: v.LeaveOut})
		if err != nil {
			return api.Matter{}, err
		}
		return plan.Matter(), nil
	}
	in, err := Post[api.Intent](ctx, c, intentPath(seen.ID)+"/decisions", api.DecisionRequest{Verdict: v.Verdict, Digest: seen.Digest, Reason: v.Reason, Arguments: v.Arguments})
	if err == nil && in.Successor != "" {
		// The changed call can be one that only others may see. The first one then names it.
		if next, err := c.Intent(ctx, string(in.Successor)); err == nil {
			in = next
		}
	}
	return api.Matter{Intent: in}, err
}
