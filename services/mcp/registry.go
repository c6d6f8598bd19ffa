package mcp

import (
	"slices"
	"sync"
)

// A registry lists what is under way for each key, and keeps nothing for a key without any. Its zero value is ready.
type registry[Key, Value comparable] struct {
	mu    sync.Mutex
	byKey map[Key][]Value
}

func (r *registry[Key, Value]) add(key Key, value Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil {
		r.byKey = map[Key][]Value{}
	}
	r.byKey[key] = append(r.byKey[key], value)
}

func (r *registry[Key, Value]) remove(key Key, value Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rest := slices.DeleteFunc(r.byKey[key], func(other Value) bool { return other == value }); len(rest) > 0 {
		r.byKey[key] = rest
	} else {
		delete(r.byKey, key)
	}
}

func (r *registry[Key, Value]) all(key Key) []Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.byKey[key])
}

func (r *registry[Key, Value]) has(key Key) bool { return len(r.all(key)) > 0 }
