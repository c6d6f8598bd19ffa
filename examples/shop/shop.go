// Package shop is a small HTTP service with orders and payments, for nodgate to stand in front of.
// It does what a good backend should: it keeps tenants apart, and an Idempotency-Key has one effect.
package shop

import (
	"crypto/subtle"
	_ "embed" // For Config.
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.etcd.io/bbolt"
)

// Config is a nodgate.yaml for the shop. It reads NODGATE_LISTEN, SHOP_URL and SHOP_TOKEN.
//
//go:embed nodgate.yaml
var Config []byte

const (
	maxBodyBytes = 64 << 10
	maxKeyBytes  = 255
)

// A Shop is the service's http.Handler.
type Shop struct {
	db    *bbolt.DB
	token string
	mux   *http.ServeMux
}

// Open starts a shop that keeps its state in dir and serves the bearer of token.
func Open(dir, token string) (*Shop, error) {
	if token == "" {
		return nil, errors.New("the shop needs a token to require of its callers")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("open the shop: %w", err)
	}
	db, err := bbolt.Open(filepath.Join(dir, "shop.db"), 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, fmt.Errorf("open the shop in %s, which no other shop may be using: %w", dir, err)
	}
	s := &Shop{db: db, token: token, mux: http.NewServeMux()}
	for pattern, handle := range map[string]handler{
		"GET /orders":              listOrders,
		"GET /orders/{id}":         getOrder,
		"POST /orders/{id}/cancel": moveOrderTo(cancelled),
		"POST /orders/{id}/ship":   moveOrderTo(shipped),
		"GET /reports/sales":       salesReport,
		"POST /payments":           sendPayment,
		"GET /payments":            listPayments,
		"GET /account":             getAccount,
	} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, handle).write(w) })
	}
	return s, nil
}

// Close waits for changes under way and releases the directory.
func (s *Shop) Close() error { return s.db.Close() }

func (s *Shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		reject(http.StatusUnauthorized, "Send the shop's token as a bearer token.").write(w)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// A handler answers from one tenant's books. It rejects before it changes anything;
// if it returns an error, its changes are rolled back.
type handler func(books, request) (answer, error)

// A request has its body read already, so that a slow client never holds a transaction open.
type request struct {
	*http.Request
	body []byte
}

func (s *Shop) serve(w http.ResponseWriter, r *http.Request, handle handler) answer {
	tenant := r.Header.Get("Nodgate-Tenant")
	if tenant == "" {
		return reject(http.StatusBadRequest, "Name the tenant in the Nodgate-Tenant header.")
	}
	if len(r.Header.Get("Idempotency-Key")) > maxKeyBytes {
		return reject(http.StatusBadRequest, "Idempotency-Key can have at most %d bytes.", maxKeyBytes)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return reject(http.StatusRequestEntityTooLarge, "The body can have at most %d bytes.", maxBodyBytes)
	} else if err != nil {
		return reject(http.StatusBadRequest, "The body was cut short.")
	}

	changes := r.Method == http.MethodPost
	if changes {
		handle = once(handle)
	}
	var result answer
	err = s.transact(tenant, changes, func(b books) (err error) {
		result, err = handle(b, request{r, body})
		return err
	})
	if err != nil {
		slog.Error("the shop's store failed", "route", r.Pattern, "error", err)
		return reject(http.StatusInternalServerError, "The shop's store failed.")
	}
	return result
}

// An answer is a response, in a form that can be stored and replayed.
type answer struct {
	Status   int            `json:"status"`
	ETag     string         `json:"etag,omitempty"`
	Body     jsontext.Value `json:"body"`
	replayed bool
}

func reply[T any](status int, body T) (answer, error) {
	encoded, err := json.Marshal(body)
	return answer{Status: status, Body: encoded}, err
}

// reject makes an RFC 9457 problem.
func reject(status int, format string, args ...any) answer {
	detail, _ := jsontext.AppendQuote(nil, fmt.Sprintf(format, args...)) // Invalid UTF-8 is replaced.
	body := fmt.Appendf(nil, `{"title":%q,"status":%d,"detail":%s}`, http.StatusText(status), status, detail)
	return answer{Status: status, Body: body}
}

func (a answer) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	if a.Status >= http.StatusBadRequest {
		w.Header().Set("Content-Type", "application/problem+json")
	}
	if a.ETag != "" {
		w.Header().Set("ETag", a.ETag)
	}
	if a.replayed {
		w.Header().Set("Idempotent-Replayed", "true")
	}
	w.WriteHeader(a.Status)
	_, _ = w.Write(a.Body) // A caller that has gone asks again with its key.
}
