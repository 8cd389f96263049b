package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// operate gives each App its children and its status, and answers the harness's commands.
func operate(ctx context.Context, commands <-chan string) error {
	ctrl.SetLogger(logr.Discard())
	// This configuration has no client-side rate limit.
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	addApps(scheme.Scheme)
	manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	reconciler := &appReconciler{client: manager.GetClient(), tally: newTally()}
	err = ctrl.NewControllerManagedBy(manager).
		For(&App{}).
		Owns(&corev1.ServiceAccount{}).
		Owns(&corev1.ConfigMap{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Owns(&policyv1.PodDisruptionBudget{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(reconciler)
	if err != nil {
		return err
	}
	go func() {
		if err := manager.Start(ctx); err != nil {
			fail(err)
		}
	}()

	for line := range commands {
		if strings.TrimSpace(line) != "count" {
			return fmt.Errorf("unknown command %q", line)
		}
		fmt.Println(reconciler.tally)
	}
	return nil
}

type appReconciler struct {
	client client.Client
	tally  *tally
}

func (r *appReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var app App
	if err := r.client.Get(ctx, request.NamespacedName, &app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, r.tally.count(&app, func() error { return converge(ctx, r.client, &app) })
}

func converge(ctx context.Context, c client.Client, app *App) error {
	if err := ensure(ctx, c, app, &corev1.ServiceAccount{}, mutateServiceAccount); err != nil {
		return err
	}
	if err := ensure(ctx, c, app, &corev1.ConfigMap{}, mutateConfigMap); err != nil {
		return err
	}
	if err := ensure(ctx, c, app, &appsv1.Deployment{}, mutateDeployment); err != nil {
		return err
	}
	if err := ensure(ctx, c, app, &corev1.Service{}, mutateService); err != nil {
		return err
	}
	if err := ensure(ctx, c, app, &policyv1.PodDisruptionBudget{}, mutateDisruptionBudget); err != nil {
		return err
	}

	changed := meta.SetStatusCondition(&app.Status.Conditions, metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionTrue,
		Reason:             "Reconciled",
		Message:            "All children are up to date",
		ObservedGeneration: app.Generation,
	})
	if !changed && app.Status.ObservedGeneration == app.Generation {
		return nil
	}
	app.Status.ObservedGeneration = app.Generation
	return c.Status().Update(ctx, app)
}

// ensure reads a child from the cache, and writes it only if it is missing or mutate changes it.
func ensure[T client.Object](ctx context.Context, c client.Client, app *App, child T, mutate func(*App, T)) error {
	child.SetNamespace(app.Namespace)
	child.SetName(app.Name)
	_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
		child.SetLabels(labelsOf(app))
		mutate(app, child)
		return controllerutil.SetControllerReference(app, child, c.Scheme())
	})
	return err
}
