package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
)

func TestATenantCannotNameItsOwnOperator(t *testing.T) {
	t.Parallel()
	_, err := config.Parse("nodgate.yaml", []byte(
		`issuers: [{issuer: "https://login.example.com", audiences: [a], tenants: [one, two], subject_claim: email, operators: [ops@example.com]}]`))
	if !strings.Contains(fmt.Sprint(err), "would match in each of the tenants") {
		t.Error(err)
	}
}
