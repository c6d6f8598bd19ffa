package intents

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const cachedThreads, cachedBytes = 1024, 16 << 20

// A cache holds the threads that were used last. It saves reads, and authorizes nothing: if a thread is stale, the append that rests on it fails.
type cache struct {
	mu      sync.Mutex
	threads *simplelru.LRU[string, thread]
	bytes   int
}

func newCache() *cache {
	c := &cache{}
	c.threads, _ = simplelru.NewLRU(cachedThreads, func(_ string, t thread) { c.bytes -= t.intent.Weight() }) // It fails only for a size below one.
	return c
}

func (c *cache) get(subject string) thread {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, _ := c.threads.Get(subject)
	return t
}

// put keeps a thread, unless a later one is there.
func (c *cache) put(subject string, t thread) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, known := c.threads.Peek(subject)
	if t.intent == nil || known && old.revision >= t.revision {
		return
	}
	if known {
		c.bytes -= old.intent.Weight()
	}
	c.threads.Add(subject, t)
	for c.bytes += t.intent.Weight(); c.bytes > cachedBytes; {
		c.threads.RemoveOldest()
	}
}

func (c *cache) drop(subject string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.threads.Remove(subject)
}
