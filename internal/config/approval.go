package config

import (
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

func (d *decoder) checkApproval(c *Config, a *Approval, at keyPath) {
	if !d.written(at.to("roles")) && !d.written(at.to("any_of")) {
		d.fail(at.to("roles"), "is missing; list the roles that an approver must hold, or give any_of")
	}
	needsPeople := a.Quorum > 0
	if !needsPeople && len(a.OneFromEach) > 0 {
		d.fail(at.to("one_from_each"), "asks for people where quorum: 0 asks for none; remove one of the two")
	}
	d.checkEscalations(a.Escalate, a.DecideWithin, at.to("escalate"))
	for i, rule := range a.Rules {
		at := at.to("rules", strconv.Itoa(i))
		sets := rule.Quorum != nil || rule.NamesApprovers() || rule.OneFromEach != nil || rule.StepUp != nil || rule.Exclude != "" || rule.Escalate != nil
		switch {
		case sets == (rule.Refuse != "") && d.failed.none(at):
			d.fail(at, "has to either refuse, or set some of quorum, roles, any_of, one_from_each, exclude, escalate and step_up; not both")
		case rule.Quorum != nil && *rule.Quorum == 0 && (len(rule.OneFromEach) > 0 || rule.StepUp != nil && *rule.StepUp):
			d.fail(at, "asks for people where quorum: 0 asks for none; remove one of the two")
		}
		d.checkEscalations(rule.Escalate, a.DecideWithin, at.to("escalate"))
		needsPeople = needsPeople || rule.Quorum != nil && *rule.Quorum > 0
	}
	admitsApprovers := func(issuer endpoint.Issuer) bool { return len(issuer.ApproverClients) > 0 }
	if needsPeople && len(c.Issuers) > 0 && !slices.ContainsFunc(c.Issuers, admitsApprovers) {
		d.fail(at, "nobody could approve, since no issuer has approver_clients; list the clients that people decide with")
	}
}

func (d *decoder) checkEscalations(steps []Escalation, decideWithin time.Duration, at keyPath) {
	for i, step := range steps {
		switch at := at.to(strconv.Itoa(i), "after"); {
		case step.After >= decideWithin && decideWithin > 0:
			d.fail(at, "is not before the call expires; shorten it, or lengthen decide_within")
		case i > 0 && step.After <= steps[i-1].After:
			d.fail(at, "is not later than the step before; each counts from when the call was asked for")
		}
	}
}
