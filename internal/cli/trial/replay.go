package trial

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// A Replay judges stored calls as they come. It keeps only those that are open or come out differently.
type Replay struct {
	bench  *Bench
	report Report
	open   map[intent.ID]*replayed
	// accounts are the candidate's budgets, which hold the calls of the period that ran.
	accounts map[string]*ledger.Account
	reads    map[*policy.Tool][]expr.Path
	unjudged map[Unjudged]int
	// was and would count decisions under the stored verdicts and under the candidate's.
	was, would workload
}

// A replayed call waits for its end, which says whether it spent anything.
type replayed struct {
	Change
	plan    intent.ID
	amended bool
	was     api.Approval
	// would is nil if the candidate asks nobody because it refuses the call, or does not gate it.
	would   *api.Approval
	charges []ledger.Charge
}

// Replay begins one over a period.
func (b *Bench) Replay(from, until time.Time) *Replay {
	return &Replay{
		bench: b, report: Report{From: from, Until: until}, open: map[intent.ID]*replayed{}, accounts: map[string]*ledger.Account{},
		reads: map[*policy.Tool][]expr.Path{}, unjudged: map[Unjudged]int{}, was: newWorkload(), would: newWorkload(),
	}
}

// Add takes the period's next page.
func (r *Replay) Add(page api.StoredCalls) {
	if r.report.First = cmp.Or(r.report.First, page.First); r.report.From.Before(page.WholeSince) {
		r.report.ErasedBefore = page.WholeSince
	}
	for _, e := range page.Events {
		if e.Call != nil {
			r.begin(e)
		} else if call := r.open[e.ID]; call != nil {
			r.end(call, e)
		}
	}
	for _, group := range page.Textless {
		r.unjudged[r.textless(group)] += group.Calls
	}
}

func (r *Replay) textless(group api.Textless) Unjudged {
	u := Unjudged{Tool: group.Tool, Why: "erased by retention"}
	switch tool, _ := r.tool(group.Tool, group.Upstream); {
	case group.Because == api.WasRefused:
		u.Why = "refused at once, so the arguments were not stored"
	case group.Because == api.WasUngated && tool != nil && tool.Gated():
		u.Why, u.Quorum = "ungated, so the arguments were not stored; the candidate GATES it", max(tool.Spec.Approval.Quorum, len(tool.Spec.Approval.OneFromEach))
	case group.Because == api.WasUngated && tool == nil:
		u.Why = "ungated, so the arguments were not stored; the candidate LACKS it"
	case group.Because == api.WasUngated:
		u.Why = "ungated, so the arguments were not stored"
	}
	return u
}

// tool follows a rename, and a change of an upstream's prefix.
func (r *Replay) tool(name, upstream string) (*policy.Tool, error) {
	if tool := r.bench.policy.Known(name); tool != nil {
		return tool, nil
	} else if upstream == "" {
		return nil, errNoTool // An upstream's wildcard must not be taken for a tool that is gone.
	}
	return r.bench.tool(upstream)
}

func (r *Replay) begin(e api.StoredEvent) {
	stored := e.Call
	call := &replayed{plan: stored.Plan, amended: stored.Amends != "", was: stored.Approval, Change: Change{
		ID: e.ID, At: e.At, Status: e.Status, Tool: stored.Tool, Caller: stored.Caller.Subject, Arguments: strings.Clone(view.Clip(string(stored.Arguments), 200)),
		Was: needs(&stored.Approval),
	}}
	lacking, err := r.judge(call, stored)
	if lacking != "" {
		r.unjudged[Unjudged{Tool: stored.Tool, Why: "the candidate reads " + lacking + ", which was not stored"}]++
		return
	}
	if call.WouldBe = needs(call.would); err != nil {
		call.refuse(err)
	}
	r.open[e.ID] = call
}

// judge gives the call its verdict, unless that takes a part of the preview which is lacking. Any error is a Refusal.
func (r *Replay) judge(call *replayed, stored *api.StoredCall) (lacking string, err error) {
	tool, err := r.tool(stored.Tool, stored.Upstream)
	if err != nil {
		return "", err
	}
	request := intent.Request{Repeat: stored.Repeat}
	if request.Call, err = tool.Readmit(stored.Call); err != nil || !tool.Gated() {
		return "", err
	}
	if stored.Plan != "" {
		request.Place = &intent.Place{Plan: stored.Plan}
	} else if call.amended {
		request.Amends = &intent.Amendment{Of: stored.Amends}
	}
	reads, known := r.reads[tool]
	if !known {
		reads = tool.Reads("preview")
		r.reads[tool] = reads
	}
	// Under another definition, a field that is not there may have been absent or only not kept.
	exact := tool.Definition == stored.Definition || len(reads) == 0
	if request.Preview = stored.Preview; !exact {
		request.Preview = merged(stored.Preview, stored.Shown)
		if missing := tool.Lacks(reads, request.Preview); missing != nil {
			return strings.Join(missing, ", "), nil
		}
	}
	if err = judge(tool, &request, call.At); err != nil {
		if refusal := intent.AsRefusal(err); !exact && refusal.Code == intent.CodePolicyError && strings.Contains(refusal.Message, "no such key") {
			return "a part of the preview", nil
		}
		return "", err
	}
	call.would = new(api.NewApproval(request.Terms))
	if call.charges, err = tool.Charges(request.Call); err != nil {
		return "", err
	}
	return "", r.afford(call.charges, call.At)
}

// merged returns a preview's bound fields together with those that were only shown.
func merged(bound, shown jsontext.Value) jsontext.Value {
	var members, more map[string]jsontext.Value
	if bound == nil {
		return shown
	} else if bound.Kind() != '{' || json.Unmarshal(bound, &members) != nil || json.Unmarshal(shown, &more) != nil {
		return bound
	}
	for name, value := range more {
		members[name] = merged(members[name], value)
	}
	whole, _ := json.Marshal(members) // It is made of JSON.
	return whole
}

func (r *Replay) afford(charges []ledger.Charge, at time.Time) error {
	for _, charge := range charges {
		account := cmp.Or(r.accounts[charge.Account], &ledger.Account{})
		if refusal := charge.Exceeded(func(per time.Duration) *big.Rat { return account.Spent(per, at) }); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (c *replayed) refuse(err error) {
	refusal := cmp.Or(intent.AsRefusal(err), &intent.Refusal{Code: intent.CodeUnknownTool})
	if c.WouldBe, c.would, c.charges = "refused as "+string(refusal.Code), nil, nil; refusal.Code == intent.CodeRule {
		c.WouldBe = "refused by " + refusal.Rule
	}
}

// end takes it that people would have decided as they did. The budgets are checked again, as they are when a call runs.
func (r *Replay) end(call *replayed, e api.StoredEvent) {
	delete(r.open, call.ID)
	r.was.add(call, &call.was)
	r.would.add(call, call.would)
	if call.Status = e.Status; e.Status.MayHaveHadEffect() {
		if err := r.afford(call.charges, e.At); err != nil {
			call.refuse(err)
		}
		for _, charge := range call.charges {
			account := cmp.Or(r.accounts[charge.Account], &ledger.Account{})
			account.Forget(charge.Window(), e.At)
			account.Add(ledger.Entry{Intent: call.ID, Amount: charge.Amount, At: e.At})
			r.accounts[charge.Account] = account
		}
	}
	if r.report.Judged++; call.Was != call.WouldBe {
		r.report.Changes = append(r.report.Changes, call.Change)
	}
}

// needs words whom a call waits for, in one way for terms that mean the same.
func needs(approval *api.Approval) string {
	if approval == nil {
		return "ungated"
	}
	a, lead := *approval, ""
	a.Roles, a.AnyOf, a.OneFromEach, a.Exclude = sorted(a.Roles), sorted(a.AnyOf), sorted(a.OneFromEach), sorted(a.Exclude)
	if a.Observed != nil && *a.Observed > 0 {
		a.Quorum, lead = *a.Observed, "nobody, but observed as "
	}
	words := []string{lead + a.Who()}
	if a.Quorum > 0 && a.AllowSelf {
		words = append(words, "or self")
	}
	if a.Quorum > 0 {
		words = append(words, escalations(a.Escalations)...)
	}
	return strings.Join(words, ", ")
}

// Report ends the replay.
func (r *Replay) Report() Report {
	for _, call := range slices.SortedFunc(maps.Values(r.open), func(a, b *replayed) int { return a.At.Compare(b.At) }) {
		r.end(call, api.StoredEvent{At: call.At, Status: call.Status})
	}
	report := r.report
	slices.SortStableFunc(report.Changes, func(a, b Change) int { return a.At.Compare(b.At) })
	// The days before the first call would only thin out the average.
	report.Days = max(report.Until.Sub(cmp.Or(report.First, report.From)).Hours()/24, 1)
	for _, tool := range sorted(slices.AppendSeq(slices.Collect(maps.Keys(r.was.byTool)), maps.Keys(r.would.byTool))) {
		report.Tools = append(report.Tools, Votes{Tool: tool, Was: r.was.byTool[tool], WouldBe: r.would.byTool[tool]})
	}
	report.Decisions, report.BusiestDay = Votes{Was: r.was.total, WouldBe: r.would.total}, Votes{Was: r.was.busiest, WouldBe: r.would.busiest}
	for group, calls := range r.unjudged {
		group.Calls = calls
		report.Unjudged = append(report.Unjudged, group)
	}
	slices.SortFunc(report.Unjudged, func(a, b Unjudged) int { return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Why, b.Why)) })
	return report
}

// A workload counts the decisions that people face.
type workload struct {
	total, busiest int
	byTool, byDay  map[string]int
	// plans holds the votes that each plan has had from each set of roles, since one decision is a vote on all its steps.
	plans map[string]int
}

func newWorkload() workload {
	return workload{byTool: map[string]int{}, byDay: map[string]int{}, plans: map[string]int{}}
}

func (w *workload) add(call *replayed, a *api.Approval) {
	if a == nil {
		return
	}
	votes := a.Quorum
	if call.amended {
		votes = max(votes-1, 0) // The amendment was the first.
	} else if call.plan != "" {
		key := string(call.plan) + intent.Terms{Roles: a.Roles, AnyOf: a.AnyOf}.Who()
		votes = max(votes-w.plans[key], 0)
		w.plans[key] += votes
	}
	day := call.At.UTC().Format(time.DateOnly)
	w.byTool[call.Tool] += votes
	w.byDay[day] += votes
	w.total, w.busiest = w.total+votes, max(w.busiest, w.byDay[day])
}
