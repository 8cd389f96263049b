package main

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const workers = 16

type subject struct {
	cache cache.Cache
	store toolscache.Store
	probe *probe
}

// start runs a manager, with a controller if the role asks for one, and returns once its cache has synced.
func start(ctx context.Context, tuned bool, role string) (*subject, error) {
	ctrl.SetLogger(logr.Discard())
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	var object client.Object = &corev1.Pod{}
	if role == "custom" {
		addDatabases(scheme.Scheme)
		object = &Database{}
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
	if role == "controller" {
		err := ctrl.NewControllerManagedBy(manager).
			For(object).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			Complete(probe)
		if err != nil {
			return nil, err
		}
	}
	informer, err := manager.GetCache().GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	// Counting through List would copy every object, and add that to the peak.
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
