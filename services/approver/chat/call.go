package chat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// A Call is an intent without whatever is sensitive.
type Call struct {
	Ticket
	api.Target
	Status   intent.Status   `json:"status"`
	Approval api.Approval    `json:"approval"`
	Repeat   *intent.Repeat  `json:"repeat,omitzero"`
	Place    *api.PlanStep   `json:"in_plan,omitzero"`
	Amends   intent.ID       `json:"amends,omitempty"`
	Changes  []intent.Change `json:"changes,omitempty"`
	// Needs says who has yet to approve.
	Needs string `json:"-"`

	in *intent.Intent
	// channel is where its cards belong, or empty if its tool is missing.
	channel string
	// withheld says why some of it is not shown, and is empty if all is.
	withheld string
}

func (d *Desk) call(in *intent.Intent) Call {
	all, tool := api.NewIntent(in, intent.Principal{}, ""), d.Policy.Current().Tool(in.Tool)
	c := Call{
		Ticket: Ticket{ID: in.ID, Digest: in.Digest}, Target: all.Target, Status: in.Status, Approval: all.Approval,
		Repeat: in.Repeat, Place: all.Step, Amends: all.Amends, Changes: all.Changes, Needs: inert.Text(all.StillNeeded()), in: in,
	}
	if tool == nil {
		c.withhold(nil, "The tool is not in the current configuration, so its arguments are not shown in chat.")
		return c
	}
	c.channel = cmp.Or(d.named(tool.Spec.SlackChannel, tool.Spec.MattermostChannel), d.Home)
	if tool.Spec.Sensitive != nil {
		c.withhold(harmless(in.Arguments, tool), "Some arguments are sensitive, and are not shown in chat.")
	}
	return c
}

// account is the caller's own at the backend, if the call runs under that.
func (c Call) account() string {
	if c.in.Account == nil {
		return ""
	}
	return inert.Text(c.in.Account.String())
}

// withhold keeps only these arguments. A summary, a preview, a reason, a change and a computed role can each quote the others.
func (c *Call) withhold(arguments jsontext.Value, why string) {
	c.Target, c.Changes, c.withheld = api.Target{Tool: c.Tool, Arguments: arguments}, nil, why
	if !c.in.Terms.Computed {
		return
	}
	c.Approval.Roles, c.Approval.AnyOf, c.Approval.OneFromEach, c.Approval.Exclude, c.Approval.Escalations = nil, nil, nil, nil, nil
	if c.Status == intent.Pending {
		c.Needs = fmt.Sprint(c.in.Terms.Lacking(c.in.Decisions, c.in.Caller).People, " of the people whom the policy names for this call")
	}
}

// harmless returns the arguments that are not sensitive. A name that is not
// among them may be misspelt, and then none can be told to be harmless.
func harmless(arguments jsontext.Value, tool *policy.Tool) jsontext.Value {
	members := edits.Members(arguments)
	if members == nil || slices.ContainsFunc(tool.Spec.Sensitive, func(name string) bool { return members[name] == nil }) {
		return nil
	}
	for _, name := range tool.Spec.Sensitive {
		members[name] = jsontext.Value(`"[sensitive]"`)
	}
	rest, _ := json.Marshal(members, json.Deterministic(true)) // It was just read as JSON.
	return rest
}
