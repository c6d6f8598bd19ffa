package chat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
)

const (
	// maxBacklog bounds memory in a long outage. What comes after waits in the log.
	maxBacklog = 50_000
	// settle lets approval, claim and answer, which follow one another at once, become one update.
	settle = 100 * time.Millisecond

	firstPause    = 250 * time.Millisecond
	longestOutage = 15 * time.Second
	longestReject = 5 * time.Minute
)

// A backlog is the intents that a destination may be behind on, oldest first. Each is in it once.
type backlog struct {
	mu      sync.Mutex
	changed *sync.Cond
	jobs    map[intent.ID]*job
	lanes   map[string]rest
	// A job that no worker has is resting, or else ready in its lane. Finding the next one passes no other.
	resting queue
	ready   map[Lane]*queue
	// counts holds how many jobs have each lane.
	counts map[Lane]int
	added  uint64
	// read is the last record of the log that has been seen.
	read uint64
}

type job struct {
	id     intent.ID
	number uint64
	// after is where reading would have to start to find this job again.
	after uint64
	// lane is the one that it last waited for, or empty if it needs a look.
	lane Lane
	rest
	again bool
	// queue is nil while a worker has the job.
	queue *queue
}

func older(a, b *job) int  { return cmp.Compare(a.number, b.number) }
func sooner(a, b *job) int { return cmp.Or(a.until.Compare(b.until), older(a, b)) }

// A queue keeps jobs sorted. Nearly all join at its end and leave from its front, which moves no other.
type queue struct {
	jobs  []*job
	order func(a, b *job) int
}

// move takes the job out of its queue, and puts it into another unless that is nil.
func (j *job) move(to *queue) {
	if from := j.queue; from != nil && from.jobs[0] == j {
		from.jobs = from.jobs[1:]
	} else if from != nil {
		i, _ := slices.BinarySearchFunc(from.jobs, j, from.order)
		from.jobs = slices.Delete(from.jobs, i, i+1)
	}
	if j.queue = to; to != nil {
		i, _ := slices.BinarySearchFunc(to.jobs, j, to.order)
		to.jobs = slices.Insert(to.jobs, i, j)
	}
}

// A rest is a pause that grows with each failure.
type rest struct {
	until    time.Time
	failures int
}

func (r rest) longer(longest time.Duration) rest {
	pause := pace.Backoff{First: firstPause, Longest: longest}.After(r.failures)
	return rest{until: time.Now().Add(pause), failures: r.failures + 1}
}

func newBacklog(ctx context.Context, after uint64) *backlog {
	b := &backlog{
		jobs: map[intent.ID]*job{}, lanes: map[string]rest{}, read: after,
		resting: queue{order: sooner}, ready: map[Lane]*queue{}, counts: map[Lane]int{},
	}
	b.changed = sync.NewCond(&b.mu)
	context.AfterFunc(ctx, b.wake)
	return b
}

func (b *backlog) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed.Broadcast()
}

// see takes the log's next record, and the intents of ours that it concerns.
func (b *backlog) see(ctx context.Context, seq uint64, ids ...intent.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		for len(b.jobs) >= maxBacklog && ctx.Err() == nil {
			b.changed.Wait()
		}
		b.push(id)
	}
	b.read = seq
}

func (b *backlog) add(id intent.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.push(id)
}

// include is add for an intent that has not changed, and so needs no second look.
func (b *backlog) include(id intent.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.jobs[id] == nil {
		b.push(id)
	}
}

func (b *backlog) push(id intent.ID) {
	if j := b.jobs[id]; j != nil {
		j.again = true
		if j.queue != nil {
			b.assign(j, Lane{})
			j.move(&b.resting)
		}
	} else {
		b.added++
		b.counts[Lane{}]++
		j := &job{id: id, number: b.added, after: b.read, rest: rest{until: time.Now().Add(settle)}}
		b.jobs[id] = j
		j.move(&b.resting)
	}
	b.changed.Broadcast()
}

func (b *backlog) assign(j *job, lane Lane) {
	b.counts[j.lane]--
	b.counts[lane]++
	j.lane = lane
}

// waiting returns how many jobs wait in a lane. Those of the empty one have yet to be looked at.
func (b *backlog) waiting(lane Lane) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts[lane]
}

// cursor returns the record up to which nothing is owed.
func (b *backlog) cursor() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	cursor := b.read
	for _, j := range b.jobs {
		cursor = min(cursor, j.after)
	}
	return cursor
}

// take waits for the oldest job that need not wait, or returns nil once ctx has ended.
func (b *backlog) take(ctx context.Context) *job {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ctx.Err() == nil {
		j, wait := b.next(time.Now())
		if j != nil {
			j.move(nil)
			j.again = false
			return j
		}
		timer := time.AfterFunc(wait, b.wake)
		b.changed.Wait()
		timer.Stop()
	}
	return nil
}

// next returns the oldest job that need not wait, or else how long until there may be one.
func (b *backlog) next(now time.Time) (oldest *job, wait time.Duration) {
	wait = time.Hour
	for len(b.resting.jobs) > 0 {
		j := b.resting.jobs[0]
		if j.until.After(now) {
			wait = j.until.Sub(now)
			break
		}
		if b.ready[j.lane] == nil {
			b.ready[j.lane] = &queue{order: older}
		}
		j.move(b.ready[j.lane])
	}
	for lane, ready := range b.ready {
		if len(ready.jobs) == 0 {
			continue
		}
		switch j, left := ready.jobs[0], b.lanes[lane.Name].until.Sub(now); {
		case left > 0:
			wait = min(wait, left)
		case oldest == nil, j.lane.express && !oldest.lane.express, j.lane.express == oldest.lane.express && older(j, oldest) < 0:
			oldest = j
		}
	}
	return oldest, wait
}

// errResting means that an errand was not tried, because its lane rests.
var errResting = errors.New("the lane rests")

// An early errand was not tried, because it is due only at this time.
type early time.Time

func (early) Error() string { return "the errand is not due" }

func (b *backlog) rests(lane string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.lanes[lane].until)
}

// tried notes how an errand in the lane went.
func (b *backlog) tried(lane string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch pause, throttled := errors.AsType[Throttled](err); {
	case throttled:
		b.lanes[lane] = rest{until: time.Now().Add(max(time.Duration(pause), firstPause))}
	case time.Now().Before(b.lanes[lane].until): // Another worker has just found out.
	case err == nil || errors.Is(err, ErrRejected):
		delete(b.lanes, lane)
	default:
		b.lanes[lane] = b.lanes[lane].longer(longestOutage)
	}
}

// finish returns a job, which is done unless it failed in the lane or its intent has changed since.
func (b *backlog) finish(j *job, lane Lane, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	if b.assign(j, lane); j.again {
		b.assign(j, Lane{}) // What has changed may be for another lane.
	}
	due, isEarly := errors.AsType[early](err)
	switch _, throttled := errors.AsType[Throttled](err); {
	case err == nil && j.again:
		j.rest = rest{until: time.Now().Add(settle)}
	case err == nil:
		delete(b.jobs, j.id)
		b.counts[j.lane]--
		return
	case isEarly:
		j.until = time.Time(due)
	case throttled || errors.Is(err, errResting):
	case errors.Is(err, ErrRejected):
		j.rest = j.longer(longestReject)
	default:
		// It rests longer than its lane, so that a message which always fails cannot starve the others.
		j.failures = max(j.failures, b.lanes[lane.Name].failures+1)
		j.rest = j.longer(4 * longestOutage)
	}
	j.move(&b.resting)
}
