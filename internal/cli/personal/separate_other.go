//go:build !linux

package personal

import (
	"context"
	"errors"
)

// HandTo works only on Linux.
func (Home) HandTo(context.Context, string) error {
	return errors.New("--as-user works only on Linux")
}
