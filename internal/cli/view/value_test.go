package view_test

import (
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/view"
)

func TestFilesAndDiffsAreShownAsLines(t *testing.T) {
	got := view.Call(api.Intent{Target: api.Target{
		Arguments: []byte(`{"a\nb":"C:\\new","files":["x\n"],"text":"\t\"n\": 0\r\n\u001b[2J"}`),
		Preview:   []byte(`{"text":"name: app\n\nreplicas: 3\n"}`),
		Shown:     []byte(`{"change":"-replicas: 3\n+replicas: 0\n"}`),
	}})
	const want = `Arguments  {
             "a\nb": "C:\\new",
             "files": [
               (1 line)
                 │ x
             ],
             "text": (2 lines, with no break after the last)
               │ →   "n": 0\u000d
               │ \u001b[2J
           }
Preview    {
             "text": (3 lines)
               │ name: app
               │ ` + `
               │ replicas: 3
           }
Also shown (not bound: the call runs even if this changes)
           {
             "change": (2 lines)
               │ -replicas: 3
               │ +replicas: 0
           }
`
	if !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s\nwant it to end in\n%s", got, want)
	}
}
