package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// plan alternates a plan of 100 steps with 100 flows in turn.
func (b *bench) plan() error {
	const steps = 100
	g, err := b.newGateway(b.dir, "")
	if err != nil {
		return err
	}
	defer g.remove()
	var times, ratios []float64
	for range 4 * *roundsFlag {
		inTurn, turnErr := g.flows(b.ctx, steps, 1)
		planned, planErr := median(1, func() error { return g.runPlan(steps) })
		if err := errors.Join(turnErr, planErr, b.sink.settle(steps)); err != nil {
			return err
		}
		times, ratios = append(times, planned), append(ratios, planned/(1e3*steps/inTurn.perSecond))
	}
	report("a plan of 100 steps, ms", "%.0f, against the time of 100 flows in turn %s", quantile(times, .5), spread(ratios))
	return nil
}

func (g *gateway) runPlan(n int) error {
	steps := make([]string, n)
	for i := range steps {
		steps[i] = `{"tool":"refund","arguments":` + newArguments() + `}`
	}
	agent := g.agent("requester")
	asked, err := agent.call(api.ToolPlan, `{"title":"Refunds","steps":[`+strings.Join(steps, ",")+`]}`)
	if err != nil {
		return err
	}
	plan := asked.Meta.Plan
	if _, err := g.approver().send(http.MethodPost, "/v1/plans/"+string(plan.ID)+"/decisions", nil, []byte(`{"verdict":"approve","digest":"`+plan.Digest+`"}`)); err != nil {
		return err
	}
	ended, err := agent.call(api.ToolAwait, `{"id":"`+string(plan.ID)+`"}`)
	if err == nil && ended.Meta.Plan.Status != intent.Succeeded {
		err = fmt.Errorf("the plan has not succeeded: %.300s", ended.Content[0].Text)
	}
	return err
}
