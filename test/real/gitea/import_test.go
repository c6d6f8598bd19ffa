package gitea_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/cli/openapi"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/test/real/gitea"
	"github.com/nodgate/nodgate/test/rig"
)

// TestWholeDescriptions serves three large APIs from one gateway.
func TestWholeDescriptions(t *testing.T) {
	descriptions := map[string]string{
		"github": rig.Real(t, "github-openapi", "api.github.com.json"),
		"stripe": rig.Real(t, "stripe-openapi", "spec3.json"),
		"gitea":  filepath.Join(t.TempDir(), "swagger.json"),
	}
	response, err := http.Get(gitea.Start(t).URL + "/swagger.v1.json")
	rig.Must(t, err)
	defer response.Body.Close()
	served, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(descriptions["gitea"], served, 0o600))

	r, tools := rig.Prepare(t, "include: apis/*.yaml\n"), 0
	for name, path := range descriptions {
		began := time.Now()
		description, err := openapi.Read(path)
		rig.Must(t, err)
		operations, err := description.Pick(openapi.Selection{})
		rig.Must(t, err)
		result, err := description.Convert(operations, openapi.Options{URL: r.Backend.URL, Prefix: name + "_"})
		rig.Must(t, err)
		t.Logf("%s: %d of %d operations, %d bytes, in %s", name, result.Tools, len(operations), len(result.Text), time.Since(began))
		if len(operations) < 400 || result.Tools*100 < len(operations)*95 {
			t.Errorf("%s: only %d of %d operations became tools: %v", name, result.Tools, len(operations), result.LeftOut)
		}
		for _, variable := range result.Variables {
			t.Setenv(variable, "secret")
		}
		rig.Must(t, result.Save(filepath.Join(r.Dir, "apis", name+".yaml"), false))
		tools += result.Tools
	}

	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	rig.Equal(t, len(cfg.Tools), tools)
	for name, tool := range cfg.Tools {
		if reads := strings.HasPrefix(tool.Request, "GET "); reads != (tool.Approval == nil) {
			t.Errorf("%s is %s, and its approval is %v", name, tool.Request, tool.Approval)
		}
	}
	began := time.Now()
	agent := r.Start().Agent("requester", "Github.Read", "Github.Write", "Stripe.Read", "Stripe.Write", "Gitea.Read", "Gitea.Write")
	t.Logf("started with %d tools in %s", tools, time.Since(began))
	for tool, err := range agent.Tools(t.Context(), nil) {
		rig.Must(t, err)
		delete(cfg.Tools, tool.Name)
	}
	rig.Equal(t, len(cfg.Tools), 0)
	if result := agent.Call("stripe_get_charges", `{"created":{"gt":1},"expand":["data.customer"]}`); result.Raw.IsError {
		t.Fatal(result.Text)
	}
}
