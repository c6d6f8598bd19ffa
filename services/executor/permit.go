package executor

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// permits stands where a backend would, so that a permit passes every check that a call does.
type permits struct{}

func (permits) Send(context.Context, backend.Call) backend.Answer {
	return backend.Answer{Outcome: intent.Outcome{Status: intent.Permitted}}
}

func (permits) Close() {}
