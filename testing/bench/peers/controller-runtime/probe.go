package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const sentAnnotation = "bench.example.com/sent"

// probe is the reconciler. Unless a workload asks for more, it only counts.
type probe struct {
	reader      client.Reader
	gate        atomic.Pointer[chan struct{}]
	count, goal atomic.Uint64
	goalReached chan struct{}
	timing      atomic.Bool

	mutex  sync.Mutex
	delays []time.Duration
}

func newProbe(reader client.Reader) *probe {
	return &probe{reader: reader, goalReached: make(chan struct{}, 1)}
}

func (p *probe) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if p.timing.Load() {
		if err := p.recordDelay(ctx, request.NamespacedName); err != nil {
			return ctrl.Result{}, err
		}
	}
	if gate := p.gate.Load(); gate != nil {
		<-*gate
	}
	if p.count.Add(1) == p.goal.Load() {
		p.goalReached <- struct{}{}
	}
	return ctrl.Result{}, nil
}

func (p *probe) recordDelay(ctx context.Context, key client.ObjectKey) error {
	var pod corev1.Pod
	if err := p.reader.Get(ctx, key, &pod); err != nil {
		return err
	}
	now := time.Now()
	sent, err := strconv.ParseInt(pod.Annotations[sentAnnotation], 10, 64)
	if err != nil {
		return err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.delays = append(p.delays, now.Sub(time.Unix(0, sent)))
	return nil
}

// hold makes reconciles wait for release.
func (p *probe) hold() {
	p.gate.Store(new(make(chan struct{})))
}

// release lets reconciles run, and times the given number of them.
func (p *probe) release(reconciles uint64) time.Duration {
	p.goal.Store(p.count.Load() + reconciles)
	start := time.Now()
	if gate := p.gate.Swap(nil); gate != nil {
		close(*gate)
	}
	<-p.goalReached
	return time.Since(start)
}

func (p *probe) takeDelays() []time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delays := p.delays
	p.delays = nil
	return delays
}
