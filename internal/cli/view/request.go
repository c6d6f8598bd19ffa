package view

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
)

// Request writes a request as it goes over the wire.
func Request(r api.Request) string {
	lines := []string{r.Method + " " + r.URL}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		lines = append(lines, name+": "+r.Headers[name])
	}
	if r.Body != "" {
		lines = append(lines, "", r.Body)
	}
	for i, line := range lines {
		lines[i] = inert.Text(line)
	}
	return strings.Join(lines, "\n") + "\n"
}
