package shop_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/examples/shop"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

func TestConfigGatesExactlyTheToolsThatChangeThings(t *testing.T) {
	t.Setenv("NODGATE_LISTEN", "127.0.0.1:8080")
	t.Setenv("SHOP_URL", "http://127.0.0.1:8081")
	t.Setenv("SHOP_TOKEN", token)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "issuer.pub"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := config.Parse(filepath.Join(dir, "nodgate.yaml"), shop.Config)
	if err != nil {
		t.Fatal(err)
	}
	for name, gated := range map[string]bool{
		"list_orders": false, "get_order": false, "get_sales_report": false, "cancel_order": true, "send_payment": true,
	} {
		if tool, found := loaded.Tools[name]; !found || (tool.Approval != nil) != gated {
			t.Errorf("%s: found %t with approval %v, want gated %t", name, found, tool.Approval, gated)
		}
		if _, err := arguments.CompileSchema(loaded.Tools[name].Input); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
