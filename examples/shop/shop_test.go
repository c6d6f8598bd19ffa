package shop_test

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/examples/shop"
)

const (
	token   = "sample-token"
	invoice = `{"beneficiary":"Example Supplies","amount_cents":2500,"currency":"EUR","invoice_id":"INV-1"}`
)

type client struct {
	*shop.Shop
	t *testing.T
}

func open(t *testing.T, dir string) client {
	t.Helper()
	s, err := shop.Open(dir, token)
	if err != nil {
		t.Fatal(err)
	}
	c := client{s, t}
	t.Cleanup(c.stop)
	return c
}

func (c client) stop() {
	if err := c.Close(); err != nil {
		c.t.Error(err)
	}
}

// want sends a request, written as "METHOD /path body", and checks its status and part of its body.
func (c client) want(request string, status int, text string, headers ...string) *httptest.ResponseRecorder {
	c.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Nodgate-Tenant", "first")
	for header := range slices.Chunk(headers, 2) {
		r.Header.Set(header[0], header[1])
	}
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		c.t.Errorf("%s %s: got %d %s, want %d with %s", method, path, w.Code, w.Body, status, text)
	}
	return w
}

func TestCallersNeedTheTokenAndATenant(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	c.want("GET /orders", 401, "token", "Authorization", "")
	c.want("POST /orders/A-17/cancel", 401, "token", "Authorization", "Bearer other")
	c.want("GET /orders", 400, "Nodgate-Tenant", "Nodgate-Tenant", "")
	if _, err := shop.Open(t.TempDir(), ""); err == nil {
		t.Error("the shop opened without a token")
	}
}

func TestOnlyOpenOrdersCanBeCancelled(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	etag := c.want("GET /orders/A-17", 200, `"status":"open","region":"emea","total_cents":12000,"currency":"EUR"`).Header().Get("ETag")
	c.want("POST /orders/A-17/cancel", 200, `"cancelled"`, "If-Match", `"other", `+etag)
	c.want("POST /orders/A-17/cancel", 409, "already cancelled")
	c.want("POST /orders/A-3/cancel", 409, "already shipped")
	c.want("POST /orders/A-99/cancel", 404, "no such order")
	c.want("GET /orders/%20A-17", 404, "no such order")

	etag = c.want("GET /orders/A-18", 200, `"open"`).Header().Get("ETag")
	c.want("POST /orders/A-18/ship", 200, `"shipped"`)
	c.want("POST /orders/A-18/cancel", 412, "has changed", "If-Match", etag)
}

func TestPagesCoverEveryOrderOnce(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	var got, want []string
	for n := range 25 {
		want = append(want, fmt.Sprintf("A-%d", n+1))
	}
	cursor := ""
	for range 5 {
		var page struct {
			Orders []struct{ ID string }
			Next   string
		}
		body := c.want("GET /orders?limit=5&cursor="+cursor, 200, "").Body
		if err := json.UnmarshalRead(body, &page, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		for _, o := range page.Orders {
			got = append(got, o.ID)
		}
		cursor = page.Next
	}
	if !slices.Equal(got, want) || cursor != "" {
		t.Errorf("got %v and next %q, want %v", got, cursor, want)
	}
	c.want("GET /orders?status=cancelled&limit=1", 200, `"next":"A-12"`)
	c.want("GET /orders?limit=100", 200, "A-25")
	for _, query := range []string{"limit=0", "limit=101", "limit=x", "status=lost", "cursor=x"} {
		c.want("GET /orders?"+query, 400, "must be")
	}
}

func TestSalesReportHasOnlyAggregates(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	c.want("GET /reports/sales?region=emea", 200, `{"region":"emea","orders":7,"total_cents":69600,"currency":"EUR"}`)
	c.want("POST /orders/A-17/cancel", 200, "")
	c.want("GET /reports/sales?region=emea", 200, `"orders":6,"total_cents":57600`)
	c.want("GET /reports/sales?region=all", 400, "amer, apac, emea")
}

func TestRejectedPaymentsChangeNothing(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	pay := func(from, to string) string { return "POST /payments " + strings.Replace(invoice, from, to, 1) }
	c.want(pay("2500", "0"), 400, "above 0")
	c.want(pay("2500", "25.5"), 400, "integer")
	c.want(pay("EUR", "USD"), 400, "must be EUR")
	c.want(pay("INV-1", ""), 400, "required")
	c.want(pay("{", `{"id":"P-9",`), 400, "Send")
	c.want(pay("{", "{"+strings.Repeat(" ", 64<<10)), 413, "at most")
	c.want(pay("2500", "100000001"), 409, "balance")
	c.want("POST /payments "+invoice, 400, "255", "Idempotency-Key", strings.Repeat("k", 256))
	c.want("GET /payments", 200, `{"payments":[]}`)
	c.want(pay("2500", "100000000"), 201, `"P-1"`)
	c.want("GET /account", 200, `"balance_cents":0`)
}

func TestOneKeyHasOneEffect(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { c.want("POST /payments "+invoice, 201, `"P-1"`, "Idempotency-Key", "k") })
	}
	callers.Wait()
	c.want("POST /payments "+strings.Replace(invoice, "2500", "1", 1), 422, "another request", "Idempotency-Key", "k")
	c.want("POST /orders/A-17/cancel "+invoice, 422, "another request", "Idempotency-Key", "k")
	c.want("GET /account", 200, `"balance_cents":99997500`)
}

func TestTenantsShareNothing(t *testing.T) {
	t.Parallel()
	c := open(t, t.TempDir())
	c.want("POST /orders/A-17/cancel", 200, "")
	c.want("POST /payments "+invoice, 201, "", "Idempotency-Key", "k")
	c.want("GET /orders/A-17", 200, `"open"`, "Nodgate-Tenant", "second")
	c.want("GET /payments", 200, `[]`, "Nodgate-Tenant", "second")
	c.want("POST /orders/A-19/cancel", 200, "", "Nodgate-Tenant", "second", "Idempotency-Key", "k")
}

func TestStateAndKeysSurviveARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := open(t, dir)
	first := c.want("POST /orders/A-17/cancel", 200, "", "Idempotency-Key", "k")
	c.stop()

	c = open(t, dir)
	c.want("GET /orders/A-17", 200, `"cancelled"`)
	again := c.want("POST /orders/A-17/cancel", http.StatusOK, first.Body.String(), "Idempotency-Key", "k").Header()
	if again.Get("Idempotent-Replayed") != "true" || again.Get("ETag") != first.Header().Get("ETag") {
		t.Errorf("replayed with the headers %v", again)
	}
}

func TestATornCommitLosesItsEffectAndItsKeyTogether(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := open(t, dir)
	c.want("POST /payments "+invoice, 201, "P-1", "Idempotency-Key", "kept")
	c.want("POST /payments "+invoice, 201, "P-2", "Idempotency-Key", "torn")
	c.stop()

	// bbolt commits by writing one of its first two pages, with a transaction number and then a checksum.
	const number, checksum = 64, 72
	path := filepath.Join(dir, "shop.db")
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	last := file
	if other := file[os.Getpagesize():]; binary.NativeEndian.Uint64(other[number:]) > binary.NativeEndian.Uint64(last[number:]) {
		last = other
	}
	clear(last[checksum : checksum+8])
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}

	c = open(t, dir)
	c.want("GET /account", 200, `"balance_cents":99997500`)
	c.want("POST /payments "+invoice, 201, "P-1", "Idempotency-Key", "kept")
	c.want("POST /payments "+invoice, 201, "P-2", "Idempotency-Key", "torn")
	c.want("GET /account", 200, `"balance_cents":99995000`)
}
