package deploy_test

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"github.com/nodgate/nodgate/deploy"
)

var update = flag.Bool("update", false, "rewrite nats/accounts.conf")

func TestShippedAccountsMatchTheGrants(t *testing.T) {
	const path = "nats/accounts.conf"
	var want bytes.Buffer
	if err := deploy.WriteAccounts(&want); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(path, want.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Fatalf("%s is out of date (%v); run go test ./deploy -update", path, err)
	}
}
