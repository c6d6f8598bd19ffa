package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	planDescription = "Ask for up to 100 calls of tools that need approval, under one decision. They run in order, " +
		"and the first that does not succeed stops the rest. A step cannot use the result of another. The approver may leave steps out."
	planInput = `{"type":"object","required":["title","steps"],"properties":{
		"title":{"type":"string","minLength":1,"maxLength":200,"description":"What the plan is for, in a line."},
		"steps":{"type":"array","minItems":1,"maxItems":100,"items":{"type":"object","required":["tool"],"properties":{
			"tool":{"type":"string"},"arguments":{"type":"object","additionalProperties":true}}}}}}`
	// stepsAtOnce bounds the previews that one plan has under way.
	stepsAtOnce = 8
)

type planStep struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
}

func (s *Server) plan(x *exchange, args builtinArgs, meta sdk.Meta) (*toolResult, error) {
	wait, err := holdFor(meta, x.patience(usualHold, meta))
	if err != nil {
		return nil, err
	} else if meta[api.MetaIdempotencyKey] != nil {
		return nil, intent.Refuse(intent.CodeInvalid, "A plan takes no idempotency key. An identical plan joins the first.")
	}
	steps, err := s.newSteps(x, args)
	if err != nil {
		return nil, err
	}
	id, joined, err := s.submitPlan(x.connection, steps)
	if err != nil {
		return nil, err
	}
	// A plan waits no longer than any of its tools would.
	for _, step := range steps {
		wait = min(wait, x.patience(step.tool.Spec.Wait, meta))
	}
	return s.holdPlan(x, intent.Ref{Tenant: x.caller.Tenant, ID: id}, wait, joined)
}

// atStep says which step a refusal is about.
func atStep(index int, err error) error {
	refusal := intent.AsRefusal(err)
	if refusal == nil {
		return err
	}
	placed := *refusal
	placed.Message = fmt.Sprintf("Step %d: %s No step of the plan will run.", index+1, refusal.Message)
	return &placed
}

// newSteps admits each call, and links them.
func (s *Server) newSteps(x *exchange, args builtinArgs) (steps []*submission, err error) {
	decideWithin := time.Duration(math.MaxInt64)
	for i, asked := range args.Steps {
		step, err := s.newStep(x, asked)
		if err != nil {
			return nil, atStep(i, err)
		}
		if twin := slices.IndexFunc(steps, func(other *submission) bool { return other.id.Key() == step.id.Key() }); twin >= 0 {
			return nil, atStep(i, intent.Refuse(intent.CodeDuplicate, "It is identical to step %d, or has the same business key.", twin+1))
		}
		steps = append(steps, step)
		decideWithin = min(decideWithin, step.tool.Spec.Approval.DecideWithin)
	}
	fingerprint := planFingerprint(steps, steps[0].keyings[0])
	for i, step := range steps {
		step.decideWithin, step.place = decideWithin, &intent.Place{Index: i, Count: len(steps), Fingerprint: fingerprint, Title: args.Title}
	}
	return steps, nil
}

// planFingerprint is the same for identical plans under one generation of the call key.
func planFingerprint(steps []*submission, k keying) intent.Key {
	var calls []byte
	for _, step := range steps {
		calls = append(calls, step.exact(k)...)
	}
	return k.hasher.CallKey(steps[0].call.Caller, api.ToolPlan, calls)
}

func (s *Server) newStep(x *exchange, asked planStep) (*submission, error) {
	tool := s.Policy.Current().Tool(asked.Tool)
	if tool == nil {
		return nil, intent.Refuse(intent.CodeUnknownTool, "There is no tool %.128q.", asked.Tool)
	}
	call, unready, err := s.admitCall(x, tool, asked.Arguments)
	if err != nil {
		return nil, err
	} else if !tool.Gated() || tool.Permit() {
		return nil, intent.Refuse(intent.CodeInvalid, "%s needs no approval, or is one that you carry out yourself. Call it outside the plan.", tool.Name)
	}
	step, err := s.newSubmission(x.connection, tool, call, "")
	if err == nil {
		step.unready = unready
	}
	return step, err
}

// submitPlan returns the plan that stands for the steps, which is an earlier one if joined is set.
// Steps are stored in order, and each names the next. After a crash in between, the same request stores the rest.
func (s *Server) submitPlan(ctx context.Context, steps []*submission) (id intent.ID, joined bool, err error) {
	defer func() {
		for _, step := range steps {
			step.giveBack(err != nil)
		}
	}()
	stored, err := s.earlierPlan(ctx, steps)
	if err != nil {
		return "", false, err
	} else if joined = stored != nil; joined && (stored.Whole() || stored.Status() != intent.Pending) {
		return stored.ID(), true, nil
	}
	if err := s.tryPlan(ctx, steps, stored); err != nil {
		return "", false, err
	}
	// A client that goes must not leave half a plan.
	ctx = context.WithoutCancel(ctx)
	for i := len(stored); i < len(steps); i++ {
		link(steps, stored)
		in, err := steps[i].store(ctx)
		if err == nil && (in.Place == nil || in.Place.Fingerprint != steps[i].place.Fingerprint || i > 0 && in.ID != steps[i].id) {
			err = errTwin(in)
		}
		if err != nil && intent.AsRefusal(err) != nil {
			return "", false, errors.Join(atStep(i, err), s.Intents.ChangeSteps(ctx, stored, withdrawIfWaiting))
		} else if err != nil {
			return "", false, err
		}
		stored, joined, steps[i].placed = append(stored, in), joined || in.ID != steps[i].id, false
	}
	return stored.ID(), joined, nil
}

// link gives the first step that is not stored its place after those that are, which an identical request may have stored.
func link(steps []*submission, stored intent.Plan) {
	step := steps[len(stored)]
	if step.place.Plan = step.id; len(stored) > 0 {
		last := stored[len(stored)-1]
		step.id, step.place.Plan, step.place.Before, step.place.Title = last.Place.Next, stored.ID(), last.ID, last.Place.Title
	}
	if next := len(stored) + 1; next < len(steps) {
		step.place.Next = steps[next].id
	}
}

// earlierPlan returns an identical plan that has not ended, or whose outcome its caller has yet to read.
func (s *Server) earlierPlan(ctx context.Context, steps []*submission) (intent.Plan, error) {
	for i, k := range steps[0].keyings {
		if k.hasher == nil {
			break
		}
		in, err := s.intentsUnder(k).Newest(ctx, steps[0].call.Caller.Tenant, k.key, func(*intent.Intent) bool { return true })
		if in == nil && err == nil {
			continue
		} else if err != nil || in.Place == nil || in.Place.Fingerprint != planFingerprint(steps, k) {
			return nil, err
		}
		plan, err := s.standingPlan(ctx, in)
		if err == nil && i > 0 && plan != nil && !plan.Whole() && plan.Status() == intent.Pending {
			// Its next step was named under a call key that has been replaced, so it can never be finished.
			if err = s.Intents.ChangeSteps(ctx, plan, withdrawIfWaiting); err == nil {
				return s.Intents.Settle(ctx, in.Ref())
			}
		}
		return plan, err
	}
	return nil, nil
}

// standingPlan returns the plan of a step, unless its caller is done with it.
func (s *Server) standingPlan(ctx context.Context, in *intent.Intent) (intent.Plan, error) {
	plan, err := s.Intents.Settle(ctx, in.Ref())
	switch {
	case errors.Is(err, intent.ErrNotFound):
		return nil, nil // Retention has taken a part of it.
	case err != nil || !plan.Status().Final():
		return plan, err
	case !plan.Whole() || s.delivering.has(in.ID):
		return nil, nil
	}
	if unread, err := s.unread(ctx, plan[len(plan)-1].ID); !unread {
		return nil, err
	}
	return plan, nil
}

// tryPlan checks the steps that are yet to be stored, and the budgets for all together.
func (s *Server) tryPlan(ctx context.Context, steps []*submission, stored intent.Plan) error {
	problems := make([]error, len(steps))
	var group errgroup.Group
	group.SetLimit(stepsAtOnce)
	for i := len(stored); i < len(steps); i++ {
		group.Go(func() error {
			twin, err := steps[i].try(ctx)
			if twin != nil && (twin.Place == nil || twin.Place.Fingerprint != steps[i].place.Fingerprint) {
				err = errTwin(twin)
			}
			problems[i] = atStep(i, err)
			return nil
		})
	}
	_ = group.Wait() // The problems are kept in order.
	if err := cmp.Or(problems...); err != nil {
		return err
	}
	var calls []intent.Call
	for _, step := range steps {
		if step.request != nil {
			calls = append(calls, step.request.Call)
		}
	}
	charges, err := s.Policy.Current().Charges(calls)
	if err == nil {
		err = s.Budgets.Afford(ctx, steps[0].call.Caller.Tenant, charges)
	}
	if refusal := intent.AsRefusal(err); refusal != nil {
		return intent.Refuse(refusal.Code, "The steps do not fit together. %s", refusal.Message)
	}
	return err
}

// holdPlan returns how the plan stands once it has ended or the wait is over.
func (s *Server) holdPlan(x *exchange, ref intent.Ref, wait time.Duration, joined bool) (*toolResult, error) {
	plan, err := s.Intents.Settle(x.connection, ref)
	if err == nil && wait > 0 && plan.Status().Open() {
		until := time.Now().Add(wait)
		for _, step := range plan {
			if step = s.wait(x, step, time.Until(until)); !step.Status.Done() && !step.LeftOut() {
				break
			}
		}
		plan, err = s.Intents.Settle(x.connection, ref)
	}
	if err != nil {
		return nil, err
	}
	if !plan.Status().Open() {
		for _, step := range plan {
			s.deliver(x, step)
		}
	}
	return s.reportPlan(plan, joined)
}

func (s *Server) withdrawPlan(x *exchange, ref intent.Ref) (*toolResult, error) {
	plan, err := s.Intents.Plan(x.connection, ref)
	if err == nil {
		err = s.Intents.ChangeSteps(x.connection, plan, withdrawIfWaiting)
	}
	if err != nil {
		return nil, err
	}
	result, err := s.holdPlan(x, ref, 0, false)
	if err == nil {
		result.IsError = false
	}
	return result, err
}
