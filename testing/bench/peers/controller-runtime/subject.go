package main

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const workers = 16

type subject struct {
	cache cache.Cache
	store toolscache.Store
	probe *probe
}

// start runs a manager, with or without a controller, and returns once its cache of Pods has synced.
func start(ctx context.Context, tuned, withController bool) (*subject, error) {
	ctrl.SetLogger(logr.Discard())
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	// Metrics are still recorded; this only keeps the port closed.
	options := ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}
	if tuned {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
		options.Cache.DefaultUnsafeDisableDeepCopy = new(true)
		// Compression only costs time on a fast network, and the Rust subjects do not ask for it.
		config.DisableCompression = true
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}

	probe := newProbe(manager.GetClient())
	if withController {
		err := ctrl.NewControllerManagedBy(manager).
			For(&corev1.Pod{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			Complete(probe)
		if err != nil {
			return nil, err
		}
	}
	informer, err := manager.GetCache().GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	// Counting through List would copy every Pod, and add that to the peak.
	stored, ok := informer.(interface{ GetStore() toolscache.Store })
	if !ok {
		return nil, errors.New("the informer does not expose its store")
	}
	go func() {
		if err := manager.Start(ctx); err != nil {
			fail(err)
		}
	}()
	// Waiting on the channel adds no polling interval to the time.
	select {
	case <-informer.HasSyncedChecker().Done():
	case <-time.After(15 * time.Minute):
		return nil, errors.New("the cache did not sync")
	}
	return &subject{cache: manager.GetCache(), store: stored.GetStore(), probe: probe}, nil
}

func (s *subject) count() int {
	return len(s.store.ListKeys())
}
