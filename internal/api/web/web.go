// Package web is the edge of the HTTP API: it decodes requests, and turns results and errors into responses.
package web

import (
	"encoding/base64"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Router takes the routes that need a bearer token.
type Router struct {
	Mux *http.ServeMux
	// Authenticate puts the principal where identity.From finds it.
	Authenticate func(http.Handler) http.Handler
	Log          *slog.Logger
}

// Handle routes a pattern to a function whose result is the JSON response.
func Handle[Response any](router Router, pattern string, handle func(*http.Request, intent.Principal) (Response, error)) {
	router.Mux.Handle(pattern, router.Authenticate(router.Handler(func(w http.ResponseWriter, r *http.Request) error {
		response, err := handle(r, identity.From(r.Context()))
		if err == nil {
			WriteJSON(w, response)
		}
		return err
	})))
}

// WriteJSON answers 200.
func WriteJSON[Response any](w http.ResponseWriter, response Response) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_ = json.MarshalWrite(w, response) // This fails only if the client has gone.
}

// Handler serves a route that writes its own response, and answers for it if it fails. It checks no token.
func (router Router) Handler(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			router.Fail(w, r, err)
		}
	})
}

// Fail answers with a refusal's own words. Any other error is logged, not shown.
func (router Router) Fail(w http.ResponseWriter, r *http.Request, err error) {
	refusal := intent.AsRefusal(err)
	if refusal == nil {
		if r.Context().Err() == nil {
			router.Log.Error("serving a request", "route", r.Pattern, "error", err)
		}
		refusal = intent.Refuse(intent.CodeUnavailable, "The store is unavailable, so a change may or may not have been made. Read the state again before you retry.")
	}
	Refuse(w, r, refusal)
}

// Refuse answers with a refusal.
func Refuse(w http.ResponseWriter, r *http.Request, refusal *intent.Refusal) {
	status := Status(refusal.Code)
	if c := identity.CredentialFrom(r.Context()); refusal.Code == intent.CodeStepUpRequired && c.StepUpChallenge() != "" {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", c.StepUpChallenge())
	}
	if refusal.Claims != "" {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", ClaimsChallenge(refusal))
	}
	problem.Write(w, status, string(refusal.Code), refusal.Message)
}

// ClaimsChallenge asks a client for a token with the refusal's claims, as Entra's libraries expect it.
func ClaimsChallenge(refusal *intent.Refusal) string {
	return `Bearer error="insufficient_claims", claims="` + base64.StdEncoding.EncodeToString([]byte(refusal.Claims)) + `"`
}

// TooMany refuses a request because too many are under way.
func TooMany(w http.ResponseWriter, detail string) {
	w.Header().Set("Retry-After", "1")
	problem.Write(w, http.StatusTooManyRequests, string(intent.CodeRateLimited), detail)
}

// Status is the HTTP status of a refusal.
func Status(code intent.Code) int {
	switch code {
	case intent.CodeInvalid:
		return http.StatusBadRequest
	case intent.CodeNotFound, intent.CodeUnknownTool:
		return http.StatusNotFound
	case intent.CodeWrongStatus, intent.CodeTooLate, intent.CodeAlreadyDecided, intent.CodeWrongDigest, intent.CodeInPlan, intent.CodeKeyReused:
		return http.StatusConflict
	case intent.CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case intent.CodeTooManyOpen, intent.CodeRateLimited:
		return http.StatusTooManyRequests
	case intent.CodeUnavailable, intent.CodeAuditBehind, intent.CodeStoreFull, intent.CodeNoPreview:
		return http.StatusServiceUnavailable
	default:
		return http.StatusForbidden
	}
}

// Body decodes a request's JSON, which may have no members that T lacks.
func Body[T any](r *http.Request) (body T, err error) {
	if err := json.UnmarshalRead(r.Body, &body, json.RejectUnknownMembers(true)); err != nil {
		return body, intent.Refuse(intent.CodeInvalid, "The body is not the JSON that this route takes: %.300s", err.Error())
	}
	return body, nil
}

// Limit reads the limit parameter of a list.
func Limit(r *http.Request, otherwise, most int) (int, error) {
	text := r.URL.Query().Get("limit")
	if text == "" {
		return otherwise, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > most {
		return 0, intent.Refuse(intent.CodeInvalid, "The limit must be a number from 1 to %d.", most)
	}
	return limit, nil
}
