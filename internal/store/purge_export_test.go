package store

import "context"

// Resume has a closed view read on from where it stopped, as a paused process does, and then do its periodic check.
func (x *Intents) Resume(ctx context.Context) error {
	_, seq := x.Census()
	stop, err := x.Follow(ctx, seq, x.view.apply)
	if err != nil {
		return err
	}
	defer stop()
	if err := x.catchUp(ctx); err != nil {
		return err
	}
	return x.forgetPurged(ctx)
}
