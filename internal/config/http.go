package config

import (
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// An OutcomeRule says what the answers that it matches mean.
type OutcomeRule struct {
	When    string `yaml:"when" as:"prose" need:"give a CEL condition on status, headers and body"`
	Is      string `yaml:"is" oneof:"succeeded failed retry resend unknown" need:"write succeeded, failed, retry, resend or unknown"`
	Message string `yaml:"message" as:"prose"`
}

// Result says what the agent gets of a successful answer.
type Result struct {
	Fields []string       `yaml:"fields" empty:"no"`
	Schema jsontext.Value `yaml:"schema"`
}

// guardedHeader matches what authenticates, routes or frames a request, or changes its method.
var guardedHeader = regexp.MustCompile(`(?i)^((Proxy-)?Authorization|Cookie|If-Match|Connection|Upgrade|TE|Trailer|Expect|(Accept|Content)-Encoding|X-(HTTP-)?Method(-Override)?)$`)

// CheckRequestHeader says why one of the backend's requests may not set a header.
func CheckRequestHeader(b *endpoint.HTTPBackend, name string) error {
	// Some servers read _ as -.
	dashed := strings.ReplaceAll(name, "_", "-")
	switch {
	case !headerName.MatchString(name):
		return errors.New("is not a valid header name; use letters, digits and -")
	case ownHeader.MatchString(dashed) || sameHeader(name, b.IdempotencyHeader):
		return errors.New("is a header that nodgate sets itself; remove it")
	case setsHeader(b, name) || sameHeader(name, b.TokenHeader):
		return errors.New("is one of the backend's headers, which a request cannot replace; remove it")
	case guardedHeader.MatchString(dashed):
		return errors.New("cannot be set by a request; if it is the same for every call, move it to the backend's headers")
	}
	return nil
}

func sameHeader(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

func setsHeader(b *endpoint.HTTPBackend, header string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(b.Headers)), func(name string) bool { return sameHeader(name, header) })
}

func (d *decoder) checkCredentials(b *endpoint.HTTPBackend, at keyPath) {
	switch name, at := b.IdempotencyHeader, at.to("idempotency_header"); {
	case !d.written(at):
	case !b.Idempotent:
		d.fail(at, "is sent only to an idempotent backend; set idempotent: true if the API acts once per value, or remove it")
	case !headerName.MatchString(name):
		d.fail(at, "is not a valid header name; use letters, digits and -")
	case setsHeader(b, name) || guardedHeader.MatchString(name) || ownHeader.MatchString(name) && !sameHeader(name, "Idempotency-Key"):
		d.fail(at, "is a header that has another use; name the one that the API documents")
	}
	if b.TLS != nil {
		if !strings.HasPrefix(strings.ToLower(b.BaseURL), "https:") && d.sound(at.to("base_url")) {
			d.fail(at.to("tls"), "has no effect on plain http; make base_url https")
		}
		if (b.TLS.Cert == "") != (b.TLS.Key == "") && d.failed.none(at.to("tls")) {
			d.fail(at.to("tls"), "has only one of cert and key; give both")
		}
	}
	if b.OAuth == nil && b.Azure == nil && b.AsCaller == nil {
		d.forbid(at, "has no token to carry; add oauth, azure or as_caller, or put a fixed key in headers", "token_header")
		return
	}
	if name := b.TokenHeader; name != "" && (!headerName.MatchString(name) || ownHeader.MatchString(name) || setsHeader(b, name)) {
		d.fail(at.to("token_header"), "is not a header's name, or one that has another use; name the one that the API documents")
	}
	d.checkSecureURL(b.BaseURL, at.to("base_url"))
	if b.AsCaller == nil && (b.OAuth != nil && b.Azure != nil || setsHeader(b, "Authorization")) {
		d.fail(at, "has more than one of oauth, azure and an Authorization header; keep one")
	}
	if b.OAuth == nil {
		return
	}
	d.checkSecureURL(b.OAuth.TokenURL, at.to("oauth", "token_url"))
	if b.OAuth.ClientSecret.Template() == "" && (b.TLS == nil || b.TLS.Cert == "") {
		d.fail(at.to("oauth", "client_secret"), "is missing; give it, or a client certificate under tls")
	}
}

// checkAbsent keeps an answer that says nothing about the target, such as a refused credential, from standing for its absence.
func (d *decoder) checkAbsent(statuses []int, at keyPath) {
	silent := []int{http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests}
	if d.failed.none(at) && slices.ContainsFunc(statuses, func(status int) bool { return status < 400 || slices.Contains(silent, status) }) {
		d.fail(at, "has a status that does not say that something is missing; write 404, or [404, 410]")
	}
}
