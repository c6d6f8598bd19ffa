package approver

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

// A position is where a call stands in a queue: by its group, by how well it matches, by its rank, and by where it began.
type position struct {
	kind *kind
	// partial is set if it has a word of the search only as part of another.
	partial bool
	rank    int64
	item    *item
}

// rank is lowest for what is newest, or for what expires first. An unknown outcome never does.
func rank(seen *item, soonest bool) int64 {
	switch {
	case !soonest:
		return -seen.Data.askedAt.UnixNano()
	case seen.Status() == intent.Unknown:
		return math.MaxInt64
	}
	return seen.Data.askedAt.UnixNano() + int64(seen.Data.request.Terms.DecideWithin)
}

func (p position) compare(other position) int {
	switch {
	case p.kind.group != other.kind.group:
		return strings.Compare(p.kind.group, other.kind.group)
	case p.partial && !other.partial:
		return 1
	case other.partial && !p.partial:
		return -1
	case p.rank != other.rank:
		return cmp.Compare(p.rank, other.rank)
	}
	return cmp.Compare(p.item.Origin, other.item.Origin)
}

// cursor names the position, which keeps its meaning when calls come and go.
func (p position) cursor() string {
	return fmt.Sprintf("%d %d %q %t", p.rank, p.item.Origin, p.kind.group, p.partial)
}

func parseCursor(cursor string) (position, error) {
	p := position{kind: &kind{}, item: &item{}}
	if _, err := fmt.Sscanf(cursor, "%d %d %q %t", &p.rank, &p.item.Origin, &p.kind.group, &p.partial); err != nil && cursor != "" {
		return p, intent.Refuse(intent.CodeInvalid, "The cursor is not one that a list returned.")
	}
	return p, nil
}

// A line is a heap, since a page needs only its front in order.
type line []position

// inOrder takes each position out of the line as it yields it.
func (l *line) inOrder() iter.Seq[position] {
	return func(yield func(position) bool) {
		for heap.Init(l); len(*l) > 0; {
			if !yield(heap.Pop(l).(position)) {
				return
			}
		}
	}
}

func (l line) Len() int           { return len(l) }
func (l line) Less(i, j int) bool { return l[i].compare(l[j]) < 0 }
func (l line) Swap(i, j int)      { l[i], l[j] = l[j], l[i] }
func (l *line) Push(p any)        { *l = append(*l, p.(position)) }

func (l *line) Pop() any {
	last := (*l)[len(*l)-1]
	*l = (*l)[:len(*l)-1]
	return last
}
