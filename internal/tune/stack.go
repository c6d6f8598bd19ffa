package tune

// GrowStack gives a new goroutine the stack that a call will need. Moving a
// stack costs by its depth, so once at the top is cheaper than three times on the way down.
//
//go:noinline
func GrowStack() {
	var room [12 << 10]byte
	keep(&room[0])
}

//go:noinline
func keep(*byte) {}
