package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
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

func receipt(key string) string { return `{"done":"` + key + `"}` }

func (s *sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	key := r.Header.Get("Idempotency-Key")
	if r.Method == http.MethodPost {
		s.mu.Lock()
		s.effects[key]++
		s.mu.Unlock()
	}
	_, _ = io.WriteString(w, receipt(key))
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
