package chat

import "container/heap"

// A queue is a heap of jobs. A job is in at most one, and can leave it from any place.
type queue struct {
	jobs   []*job
	before func(a, b *job) bool
}

// first returns nil if the queue is empty.
func (q *queue) first() *job {
	if len(q.jobs) == 0 {
		return nil
	}
	return q.jobs[0]
}

func (j *job) join(q *queue) {
	j.leave()
	heap.Push(q, j)
}

func (j *job) leave() {
	if j.queue != nil {
		heap.Remove(j.queue, j.place)
	}
}

func (q *queue) Len() int           { return len(q.jobs) }
func (q *queue) Less(a, b int) bool { return q.before(q.jobs[a], q.jobs[b]) }

func (q *queue) Swap(a, b int) {
	q.jobs[a], q.jobs[b] = q.jobs[b], q.jobs[a]
	q.jobs[a].place, q.jobs[b].place = a, b
}

func (q *queue) Push(item any) {
	j := item.(*job)
	j.queue, j.place, q.jobs = q, len(q.jobs), append(q.jobs, j)
}

func (q *queue) Pop() any {
	last := len(q.jobs) - 1
	j := q.jobs[last]
	j.queue, q.jobs[last], q.jobs = nil, nil, q.jobs[:last]
	return j
}
