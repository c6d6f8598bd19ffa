package fields_test

import (
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/policy/fields"
)

func TestPickAndOmit(t *testing.T) {
	t.Parallel()
	const value = `{"a":{"x":1,"y":2},"id":9007199254740993,"list":[{"x":1,"y":2},3]}`
	for paths, want := range map[string][2]string{
		"id":      {`{"id":9007199254740993}`, `{"a":{"x":1,"y":2},"list":[{"x":1,"y":2},3]}`},
		"a.x":     {`{"a":{"x":1}}`, `{"a":{"y":2},"id":9007199254740993,"list":[{"x":1,"y":2},3]}`},
		"a.x a":   {`{"a":{"x":1,"y":2}}`, `{"id":9007199254740993,"list":[{"x":1,"y":2},3]}`},
		"a a.x":   {`{"a":{"x":1,"y":2}}`, `{"id":9007199254740993,"list":[{"x":1,"y":2},3]}`},
		"list.y":  {`{"list":[{"y":2},null]}`, `{"a":{"x":1,"y":2},"id":9007199254740993,"list":[{"x":1},3]}`},
		"id.x":    {`{"id":null}`, value},
		"missing": {`{}`, value},
	} {
		set, err := fields.Parse(strings.Fields(paths))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := set.Pick([]byte(value)); string(got) != want[0] {
			t.Errorf("picking %s: got %s and %v, want %s", paths, got, err, want[0])
		}
		if got, err := set.Omit([]byte(value)); string(got) != want[1] {
			t.Errorf("omitting %s: got %s and %v, want %s", paths, got, err, want[1])
		}
	}
}

func TestMissing(t *testing.T) {
	t.Parallel()
	const value = `{"a":{"x":1},"none":null,"empty":[],"list":[{"x":1,"y":2},{"x":null}],"deep":[[{"x":1}],[3]]}`
	for paths, want := range map[string]string{
		"a a.x none list.x empty.x": "",
		"stauts a.y a.x":            "a.y stauts",
		"list.y deep.x":             "deep.x list.y",
		"none.x a.x.y b.c.d":        "a.x.y b.c.d none.x",
	} {
		set, err := fields.Parse(strings.Fields(paths))
		if got := strings.Join(set.Missing([]byte(value)), " "); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", paths, got, err, want)
		}
	}
}

func TestAPathHasNoEmptyName(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"", ".a", "a.", "a..b"} {
		if _, err := fields.Parse([]string{path}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}
