package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These functions set what the harness's apps/children.rs does. CreateOrUpdate writes whenever one of them changes the
// stored object. So they leave the server's defaults in place, and spell them out in the lists that they replace.

func mutateServiceAccount(_ *App, account *corev1.ServiceAccount) {
	account.AutomountServiceAccountToken = new(false)
}

func mutateConfigMap(app *App, config *corev1.ConfigMap) {
	config.Data = map[string]string{
		"LISTEN_ADDRESS":  ":8080",
		"LOG_LEVEL":       app.Spec.LogLevel,
		"METRICS_ADDRESS": ":9090",
	}
}

func mutateDeployment(app *App, deployment *appsv1.Deployment) {
	deployment.Spec.Replicas = new(app.Spec.Replicas)
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labelsOf(app)}
	deployment.Spec.Template.Labels = labelsOf(app)
	pod := &deployment.Spec.Template.Spec
	pod.ServiceAccountName = app.Name
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{Name: "app"}}
	}

	container := &pod.Containers[0]
	container.Image = app.Spec.Image
	container.Env = []corev1.EnvVar{
		{Name: "APP_NAME", Value: app.Name},
		{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"},
		}},
	}
	container.EnvFrom = []corev1.EnvFromSource{{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: app.Name}},
	}}
	container.Ports = []corev1.ContainerPort{
		{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP},
		{Name: "metrics", ContainerPort: 9090, Protocol: corev1.ProtocolTCP},
	}
	container.Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("128Mi"),
	}
}

func mutateService(app *App, service *corev1.Service) {
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.Selector = labelsOf(app)
	service.Spec.Ports = []corev1.ServicePort{
		{Name: "http", Port: 80, TargetPort: intstr.FromString("http"), Protocol: corev1.ProtocolTCP},
	}
}

func mutateDisruptionBudget(app *App, budget *policyv1.PodDisruptionBudget) {
	budget.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: labelsOf(app)}
}

func labelsOf(app *App) map[string]string {
	return map[string]string{"app.kubernetes.io/instance": app.Name, "app.kubernetes.io/name": "app"}
}
