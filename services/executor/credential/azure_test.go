package credential_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/executor/credential"
)

// standIn is the only address that the library's requests can reach.
type standIn struct {
	*httptest.Server
	t *testing.T
}

func (s standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != s.Listener.Addr().String() {
		s.t.Errorf("the library asked for %s", r.URL)
		return nil, errors.New("not the stand-in")
	}
	return s.Client().Transport.RoundTrip(r)
}

func start(t *testing.T, handler http.Handler) (url string, client *http.Client) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server.URL, &http.Client{Transport: standIn{server, t}}
}

func wantToken(t *testing.T, tokens *credential.Tokens, want string, wantCached bool) {
	t.Helper()
	if got, cached, err := tokens.Get(t.Context()); got != want || cached != wantCached || err != nil {
		t.Fatalf("got %q, cached %v, %v; want %q, cached %v", got, cached, err, want, wantCached)
	}
}

func TestManagedIdentity(t *testing.T) {
	url, client := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Identity-Header") != "proof" || r.FormValue("resource") != "https://api.example.com" {
			http.Error(w, `{}`, http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token":"for-%s","expires_on":"%d","token_type":"Bearer"}`, r.FormValue("client_id"), time.Now().Add(time.Hour).Unix())
	}))
	// With these two, the library takes the host for App Service.
	t.Setenv("IDENTITY_ENDPOINT", url)
	t.Setenv("IDENTITY_HEADER", "proof")
	t.Setenv("IDENTITY_SERVER_THUMBPRINT", "")

	id := rand.Text() // The library's cache is shared by the whole process.
	tokens := credential.Azure(endpoint.Azure{Identity: "managed", Scope: "https://api.example.com/.default", ClientID: id}, client)
	wantToken(t, tokens, "for-"+id, false)
	wantToken(t, tokens, "for-"+id, true)

	_, _, err := credential.Azure(endpoint.Azure{Identity: "managed", Scope: "https://other.example.com/.default"}, client).Get(t.Context())
	if !errors.Is(err, credential.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestWorkloadIdentity(t *testing.T) {
	var issued atomic.Int32
	entra := http.NewServeMux()
	entra.HandleFunc("GET /tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer":"%s/v2.0","token_endpoint":"%[1]s/token","authorization_endpoint":"%[1]s/authorize"}`, "https://"+r.Host+"/tenant")
	})
	entra.HandleFunc("POST /tenant/token", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"access_token":"%d-%s-%s","expires_in":3600,"token_type":"Bearer"}`, issued.Add(1), r.FormValue("client_id"), r.FormValue("client_assertion"))
	})
	url, client := start(t, entra)
	file := filepath.Join(t.TempDir(), "assertion")
	project := func(assertion string) {
		if err := os.WriteFile(file, []byte(assertion), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range map[string]string{
		"AZURE_AUTHORITY_HOST": url, "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "pod", "AZURE_FEDERATED_TOKEN_FILE": file,
		"AZURE_REGIONAL_AUTHORITY_NAME": "", "MSAL_FORCE_REGION": "",
	} {
		t.Setenv(name, value)
	}

	tokens := credential.Azure(endpoint.Azure{Identity: "workload", Scope: "https://api.example.com/.default"}, client)
	project("old")
	wantToken(t, tokens, "1-pod-old", false)
	project("new")
	tokens.Drop("another")
	wantToken(t, tokens, "1-pod-old", true)
	tokens.Drop("1-pod-old")
	wantToken(t, tokens, "2-pod-new", false)
}
