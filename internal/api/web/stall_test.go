package web_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api/web"
)

func TestOnlyAClientThatStopsReadingIsCutOff(t *testing.T) {
	const patience = 300 * time.Millisecond
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed := make(chan error, 1)
			server := httptest.NewUnstartedServer(web.CutOffStalled(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, "a")
				err := http.NewResponseController(w).Flush()
				time.Sleep(2 * patience) // As a held call is silent.
				for block := make([]byte, 1<<20); err == nil; {
					_, err = w.Write(block)
				}
				failed <- err
			}), patience))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()
			response, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if _, err := io.CopyN(io.Discard, response.Body, 2); err != nil {
				t.Fatalf("a silence ended the response: %v", err)
			}
			select {
			case err := <-failed:
				if !errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("the write failed with %v, want a deadline", err)
				}
			case <-time.After(time.Minute):
				t.Error("the handler is still writing")
			}
		})
	}
}
