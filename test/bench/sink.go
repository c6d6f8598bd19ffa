package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A sink is the backend. It counts effects by idempotency key.
type sink struct {
	url     string
	mu      sync.Mutex
	effects map[string]int
}

func newSink() *sink {
	s := &sink{effects: map[string]int{}}
	s.url = httptest.NewServer(s).URL
	return s
}

// slowReference in a request's body delays its answer.
const slowReference = "take-your-time"

func receipt(key string) string { return `{"done":"` + key + `"}` }

func (s *sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte(slowReference)) {
		time.Sleep(2 * time.Second)
	}
	key := r.Header.Get("Idempotency-Key")
	if r.Method == http.MethodPost {
		s.mu.Lock()
		s.effects[key]++
		s.mu.Unlock()
	}
	_, _ = io.WriteString(w, receipt(key))
}

// forget drops the effects that nobody is going to count.
func (s *sink) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.effects)
}

// settle fails unless exactly n intents had one effect each since it was last called.
func (s *sink) settle(n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for _, count := range s.effects {
		total += count
	}
	keys := len(s.effects)
	if clear(s.effects); keys != n || total != n {
		return fmt.Errorf("the backend saw %d effects of %d intents, want %d", total, keys, n)
	}
	return nil
}
