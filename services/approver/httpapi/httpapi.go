// Package httpapi is the channel that programs and the CLI decide through.
package httpapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/services/approver"
)

const channel = "api"

type handlers struct {
	approver  *approver.Approver
	publicURL string
}

// Route adds the API's routes.
func Route(router web.Router, a *approver.Approver, publicURL string) {
	h := handlers{approver: a, publicURL: publicURL}
	web.Handle(router, "GET /v1/intents", h.list)
	web.Handle(router, "GET /v1/intents/{id}", h.onIntent(h.get))
	web.Handle(router, "POST /v1/intents/{id}/decisions", h.onIntent(h.decide))
	web.Handle(router, "POST /v1/intents/{id}/resolutions", h.onIntent(h.resolve))
	web.Handle(router, "GET /v1/plans/{id}", h.onPlan(h.plan))
	web.Handle(router, "POST /v1/plans/{id}/decisions", h.onPlan(h.decidePlan))
	web.Handle(router, "GET /v1/tools", h.tools)
	web.Handle(router, "POST /v1/tools/acceptances", withBody(a.Accept))
	web.Handle(router, "POST /v1/grants", withBody(a.Grant))
	web.Handle(router, "GET /v1/allowances", h.allowances)
	web.Handle(router, "POST /v1/allowances", withBody(a.Allow))
	web.Handle(router, "DELETE /v1/allowances/{id}", h.disallow)
	web.Handle(router, "GET /v1/halts", h.halts)
	web.Handle(router, "POST /v1/halts", withBody(a.Halt))
	web.Handle(router, "DELETE /v1/halts/{id}", h.resume)
	web.Handle(router, "POST /v1/revocations", withBody(a.Revoke))
	web.Handle(router, "GET /v1/replay/calls", h.storedCalls)
	// These keep clear of /v1/audit, which a proxy sends to the audit service.
	web.Handle(router, "GET /v1/reports/calls", h.reportCalls)
	web.Handle(router, "GET /v1/reports/overview", h.reportOverview)
	web.Handle(router, "GET /v1/reports/people", h.reportPeople)
}

func (h handlers) list(r *http.Request, viewer intent.Principal) (list api.IntentList, err error) {
	params := r.URL.Query()
	q := intents.Query{
		Viewer: viewer, Status: intent.Status(strings.ToLower(params.Get("status"))), Tool: params.Get("tool"),
		Prefix: strings.ToLower(params.Get("prefix")), Cursor: params.Get("cursor"),
	}
	if q.Status != "" && !slices.Contains(intent.Statuses, q.Status) {
		return list, intent.Refuse(intent.CodeInvalid, "The status must be one of %v.", intent.Statuses)
	}
	if q.Limit, err = web.Limit(r, 100, 1000); err != nil {
		return list, err
	}
	page, err := h.approver.List(r.Context(), q)
	if err != nil {
		return list, err
	}
	for _, in := range page.Intents {
		list.Intents = append(list.Intents, api.NewIntent(in, viewer, h.publicURL))
	}
	h.warn(r, intent.Principal{}, page.Intents, list.Intents)
	if list.Next = page.Next; viewer.InPerson() == nil {
		list.Settings = h.approver.PolicyInForce().Fingerprint()
	}
	return list, nil
}

// warn adds to each intent as it is shown what no event tells: that nobody waits for it, or that it is halted.
func (h handlers) warn(r *http.Request, poller intent.Principal, all []*intent.Intent, shown []api.Intent) {
	unattended := h.approver.Unattended(r.Context(), poller, all...)
	for i, in := range all {
		shown[i].UnattendedSince = unattended[in.ID]
		if halt := h.approver.Halted(&in.Request); halt != nil && in.Waiting() {
			shown[i].Halted = halt.Message
		}
	}
}

// withBody serves a route that takes JSON.
func withBody[Body, Response any](handle func(context.Context, intent.Principal, Body) (Response, error)) func(*http.Request, intent.Principal) (Response, error) {
	return func(r *http.Request, by intent.Principal) (response Response, err error) {
		body, err := web.Body[Body](r)
		if err != nil {
			return response, err
		}
		return handle(r.Context(), by, body)
	}
}

// onIntent serves a route that names an intent and answers with it.
func (h handlers) onIntent(handle func(*http.Request, intent.Principal, intent.ID) (*intent.Intent, error)) func(*http.Request, intent.Principal) (api.Intent, error) {
	return func(r *http.Request, by intent.Principal) (api.Intent, error) {
		id, ok := intent.ParseID(r.PathValue("id"))
		if !ok {
			return api.Intent{}, intent.ErrNotFound
		}
		in, err := handle(r, by, id)
		if err != nil {
			return api.Intent{}, err
		}
		shown := []api.Intent{api.NewIntent(in, by, h.publicURL)}
		h.warn(r, by, []*intent.Intent{in}, shown)
		return shown[0], nil
	}
}

func (h handlers) get(r *http.Request, viewer intent.Principal, id intent.ID) (*intent.Intent, error) {
	return h.approver.Get(r.Context(), viewer, id)
}

func (h handlers) decide(r *http.Request, by intent.Principal, id intent.ID) (*intent.Intent, error) {
	body, err := web.Body[api.DecisionRequest](r)
	if err != nil {
		return nil, err
	}
	vote := approver.Vote{By: by, Channel: channel, Intent: id, Digest: body.Digest, Verdict: body.Verdict, Reason: body.Reason, Arguments: body.Arguments, StepUp: stepUp(r), Regardless: true}
	return h.approver.Decide(r.Context(), vote)
}

// stepUp names how the request's credential proves that its person is present, if it does.
func stepUp(r *http.Request) string {
	if identity.CredentialFrom(r.Context()).StepsUp(time.Now()) {
		return approver.StepUpSignIn
	}
	return ""
}

func (h handlers) resolve(r *http.Request, by intent.Principal, id intent.ID) (*intent.Intent, error) {
	body, err := web.Body[api.ResolutionRequest](r)
	if err != nil {
		return nil, err
	}
	return h.approver.Resolve(r.Context(), channel, id, intent.Resolution{Status: body.Outcome, By: by, Reason: body.Reason})
}
