package personal

import (
	"fmt"
	"os"

	"github.com/nodgate/nodgate/internal/cli/personal/clients"
)

// LoadVariables gives the gateway the same variables whichever client starts it.
func (h Home) LoadVariables() error {
	variables, err := clients.ReadJSON[map[string]string](h.Path(EnvFile))
	if err != nil {
		return err
	}
	return export(variables)
}

// export leaves a variable without a value to the environment.
func export(variables map[string]string) error {
	for name, value := range variables {
		if value == "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set variable %q: %w", name, err)
		}
	}
	return nil
}
