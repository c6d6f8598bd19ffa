package browser_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestTheLinkThatDevPrintsLeadsToAnApproval(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var output rig.Buffer
	ended := make(chan int)
	go func() {
		ended <- cli.Main(ctx, []string{"dev", "--dir", dir, "--listen", "127.0.0.1:0"}, nil, &output, &output)
	}()
	defer func() { stop(); <-ended }()

	welcome := regexp.MustCompile(`(?s)(http://\S+/inbox/enter/\S+).*cancel_order '(.*?)'.*"url": "(.*?)/mcp"`)
	var found []string
	for giveUp := time.Now().Add(rig.Patience); found == nil; time.Sleep(10 * time.Millisecond) {
		if found = welcome.FindStringSubmatch(output.String()); found == nil && time.Now().After(giveUp) {
			t.Fatalf("dev printed:\n%s", output.String())
		}
	}
	link, arguments, gateway := found[1], found[2], found[3]
	token, err := os.ReadFile(filepath.Join(dir, "agent.token"))
	rig.Must(t, err)
	agent := (&rig.Rig{T: t}).At(gateway).Connect(strings.TrimSpace(string(token)))
	var said strings.Builder
	rig.Equal(t, cli.Main(ctx, []string{"call", "cancel_order", arguments, "--wait", "0s", "--url", gateway, "--token", strings.TrimSpace(string(token))}, nil, &said, &said), 3)

	v := newVisitor(t, gateway)
	v.get(link).want(200, "Sign in as")
	list := v.send(http.MethodPost, link, nil).want(200, "1 call needs")
	review := v.get("/inbox/review?pick=" + regexp.MustCompile(`name="pick" value="(.*?)"`).FindStringSubmatch(list.body)[1])
	pick := regexp.MustCompile(`name="approve" value="(.*?)/(.*?)"`).FindStringSubmatch(review.body)
	asked := api.Handle{ID: intent.ID(pick[1]), Digest: intent.Digest(pick[2])}
	v.approve(asked, v.token(), "").want(200, "Approved")
	agent.Await(asked.ID).Want(intent.Succeeded)
}
