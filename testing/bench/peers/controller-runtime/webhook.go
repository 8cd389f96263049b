package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const sidecar = "injected-proxy"

type injector struct{}

// Default gives a pod a label and a sidecar.
func (injector) Default(_ context.Context, pod *corev1.Pod) error {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "bench.example.com/injected", "true")
	if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == sidecar }) {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: sidecar, Image: "proxy:1"})
	}
	return nil
}

// serveWebhook finds its certificate and its port in the folder of KUBECONFIG.
func serveWebhook(ctx context.Context) error {
	ctrl.SetLogger(logr.Discard())
	folder := filepath.Dir(os.Getenv("KUBECONFIG"))
	text, err := os.ReadFile(filepath.Join(folder, "port"))
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(string(text))
	if err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: folder})
	server.Register("/mutate-pods", admission.WithDefaulter[*corev1.Pod](scheme.Scheme, injector{}))
	return server.Start(ctx)
}
