package rig

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

const maxScenes = 64

// scenes holds the backend of each scene's tenant.
type scenes struct {
	count    int
	backends sync.Map
}

func sceneTenant(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012d", n) }

func sceneTenants() string {
	var list strings.Builder
	for n := range maxScenes {
		list.WriteString(", " + sceneTenant(n))
	}
	return list.String()
}

func (s *scenes) serve(w http.ResponseWriter, r *http.Request) {
	if backend, ok := s.backends.Load(r.Header.Get("Nodgate-Tenant")); ok {
		backend.(*Backend).serve(w, r)
	}
}

// Scene runs a parallel subtest on the rig's gateway. It gets a tenant of its
// own, and so its own intents, audit entries and backend requests. It cannot restart the gateway.
func (r *Rig) Scene(name string, test func(*testing.T, *Rig)) {
	if r.scenes.count == maxScenes {
		r.T.Fatalf("a rig has room for %d scenes", maxScenes)
	}
	tenant := sceneTenant(r.scenes.count)
	r.scenes.count++
	r.Backend.Handle(r.scenes.serve)
	r.T.(*testing.T).Run(name, func(t *testing.T) {
		t.Parallel()
		scene := &Rig{T: t, Provider: r.Provider, Tenant: tenant, Backend: &Backend{
			URL: r.Backend.URL, t: t, handler: Reply(http.StatusOK, `{"ok":true}`), arrived: make(chan struct{}),
		}}
		scene.Node = scene.At(r.URL)
		r.scenes.backends.Store(tenant, scene.Backend)
		test(t, scene)
	})
}
