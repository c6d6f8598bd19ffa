package keys

import (
	"context"
	"crypto/ed25519"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Adopt fills an empty KEYS for a store that was written with these keys before it had one, and returns its new keychain.
// call may be nil. The data key is made unless there is one.
func Adopt(ctx context.Context, dir Dir, keysLog log.Log, decision ed25519.PublicKey, call []byte) (*Chain, error) {
	root, err := dir.newest(ctx, Data)
	if err != nil {
		return nil, err
	}
	if _, err := keysLog.Append(ctx, log.NewWrite(decisionSubject, 0, decision)); err != nil {
		return nil, err
	}
	var kept Lookups
	if call != nil {
		kept.Calls = []intent.Hasher{call}
	}
	chain := &Chain{dir: dir, log: keysLog}
	return chain, chain.begin(ctx, 0, root, kept)
}
