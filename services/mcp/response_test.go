package mcp

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// The SDK sends some errors as plain JSON with a status of their own, if it has not begun the stream itself.
func TestAnErrorAfterAKeepAliveIsAnEvent(t *testing.T) {
	for _, c := range []struct {
		keptAlive bool
		status    int
		body      string
	}{{false, http.StatusBadRequest, `{}`}, {true, http.StatusOK, ":\n\nevent: message\ndata: {}\n\n"}} {
		got := httptest.NewRecorder()
		r := &response{ResponseWriter: got}
		if c.keptAlive {
			r.stream([]byte(":\n\n"), true)
		}
		r.WriteHeader(http.StatusBadRequest)
		if _, err := r.Write([]byte(`{}`)); err != nil || got.Code != c.status || got.Body.String() != c.body {
			t.Errorf("got %d %q, %v; want %d %q", got.Code, got.Body, err, c.status, c.body)
		}
	}
}
