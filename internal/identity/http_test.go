package identity_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
)

func TestRequire(t *testing.T) {
	t.Parallel()
	p, down := identitytest.New(t), identitytest.New(t)
	down.SetDown(true)
	cfg := p.Issuer()
	cfg.Scopes = []string{"read", "write"}
	v, good := run(t, newVerifier(cfg, down.Issuer())), p.Token(nil)
	const (
		challenge = `Bearer resource_metadata="https://gate.example/metadata", scope="read write"`
		invalid   = challenge + `, error="invalid_token", error_description=`
	)
	for name, tc := range map[string]struct {
		headers   []string
		status    int
		code      identity.Code
		challenge string
	}{
		"good":                {[]string{"Bearer " + good}, 200, "", ""},
		"loosely typed":       {[]string{"bearer  " + good}, 200, "", ""},
		"only in the address": {nil, 401, identity.MissingToken, challenge},
		"other scheme":        {[]string{"Basic " + good}, 401, identity.MissingToken, challenge},
		"two headers":         {[]string{"Bearer " + good, "Bearer " + good}, 401, identity.InvalidToken, invalid + `"the request has more than one Authorization header"`},
		"expired":             {[]string{"Bearer " + p.Token(claims{"exp": 1})}, 401, identity.InvalidToken, invalid + `"the token has expired; get a new one (exp)"`},
		"issuer down":         {[]string{"Bearer " + down.Token(nil)}, 503, identity.IssuerUnavailable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var told identity.Code
			handler := v.Require("https://gate.example/metadata", func(e *identity.Error) { told = e.Code },
				http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.WriteString(w, identity.From(r.Context()).Subject)
				}))
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?access_token="+good, nil)
			r.Header["Authorization"] = tc.headers
			handler.ServeHTTP(w, r)
			if got := w.Header().Get("WWW-Authenticate"); w.Code != tc.status || told != tc.code || got != tc.challenge {
				t.Fatalf("got %d %q %q, want %d %q %q", w.Code, told, got, tc.status, tc.code, tc.challenge)
			}
			if tc.code == "" {
				if w.Body.String() != identitytest.Subject {
					t.Errorf("the handler saw subject %q", w.Body)
				}
				return
			}
			var got problem.Problem
			err := json.Unmarshal(w.Body.Bytes(), &got)
			if err != nil || got.Code != string(tc.code) || got.Status != tc.status || w.Header().Get("Content-Type") != problem.ContentType {
				t.Errorf("got %v %s (%v)", w.Header(), w.Body, err)
			}
		})
	}
}

func TestResourceMetadata(t *testing.T) {
	t.Parallel()
	w := httptest.NewRecorder()
	identity.ResourceMetadata("https://gate.example", "/mcp", []endpoint.Issuer{
		{Issuer: identity.LocalIssuer, PublicKey: "issuer.pub"},
		{Issuer: "https://id.example/", Audiences: []string{"a"}, Scopes: []string{"read"}},
		{Issuer: "https://entra.example/{tenantid}/v2.0", Audiences: []string{"a"}, Scopes: []string{"read", "write"}},
	}).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	var got claims
	err := json.Unmarshal(w.Body.Bytes(), &got)
	if diff := cmp.Diff(claims{
		"resource": "https://gate.example/mcp", "resource_name": "nodgate",
		"authorization_servers":    []any{"https://id.example/", "https://entra.example/organizations/v2.0"},
		"scopes_supported":         []any{"read"},
		"bearer_methods_supported": []any{"header"},
	}, got); err != nil || diff != "" {
		t.Errorf("error %v, -want +got:\n%s", err, diff)
	}
}
