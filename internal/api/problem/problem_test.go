package problem_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/problem"
)

func TestAClientReadsWhatWasWritten(t *testing.T) {
	t.Parallel()
	for detail, want := range map[string]string{"already decided": "already decided", "": "Conflict", "bad \xff": "bad \uFFFD"} {
		w := httptest.NewRecorder()
		problem.Write(w, http.StatusConflict, "not_pending", detail)
		var got problem.Problem
		err := json.Unmarshal(w.Body.Bytes(), &got)
		if err != nil || got.Error() != want || got.Code != "not_pending" || got.Status != w.Code ||
			w.Code != http.StatusConflict || w.Header().Get("Content-Type") != "application/problem+json" {
			t.Errorf("%q: got %d %v %s (%v)", detail, w.Code, w.Header(), w.Body, err)
		}
	}
}
