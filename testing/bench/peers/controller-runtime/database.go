package main

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Database is the custom resource that the harness's databases/types.rs declares in Rust.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DatabaseSpec   `json:"spec"`
	Status DatabaseStatus `json:"status,omitzero"`
}

type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Database `json:"items"`
}

type DatabaseSpec struct {
	Backup     BackupPolicy                `json:"backup"`
	Image      string                      `json:"image"`
	Instances  int32                       `json:"instances"`
	Parameters map[string]string           `json:"parameters"`
	Resources  corev1.ResourceRequirements `json:"resources"`
	Storage    Storage                     `json:"storage"`
	Users      []User                      `json:"users"`
}

type BackupPolicy struct {
	Destination   string `json:"destination"`
	RetentionDays int32  `json:"retentionDays"`
	Schedule      string `json:"schedule"`
}

type Storage struct {
	ClassName string            `json:"className"`
	Size      resource.Quantity `json:"size"`
}

type User struct {
	Name           string   `json:"name"`
	PasswordSecret string   `json:"passwordSecret"`
	Roles          []string `json:"roles"`
}

type DatabaseStatus struct {
	Conditions         []metav1.Condition `json:"conditions"`
	Endpoint           string             `json:"endpoint"`
	LastBackup         Backup             `json:"lastBackup"`
	Members            []Member           `json:"members"`
	ObservedGeneration int64              `json:"observedGeneration"`
	Phase              string             `json:"phase"`
}

type Backup struct {
	CompletedAt metav1.Time `json:"completedAt"`
	ID          string      `json:"id"`
	SizeBytes   int64       `json:"sizeBytes"`
}

type Member struct {
	LagBytes int64  `json:"lagBytes"`
	Name     string `json:"name"`
	Node     string `json:"node"`
	Primary  bool   `json:"primary"`
	Volume   string `json:"volume"`
}

func addDatabases(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "bench.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, version)
}

func (in *Database) DeepCopyInto(out *Database) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Parameters = maps.Clone(in.Spec.Parameters)
	in.Spec.Resources.DeepCopyInto(&out.Spec.Resources)
	out.Spec.Storage.Size = in.Spec.Storage.Size.DeepCopy()
	out.Spec.Users = slices.Clone(in.Spec.Users)
	for i, user := range in.Spec.Users {
		out.Spec.Users[i].Roles = slices.Clone(user.Roles)
	}
	out.Status.Conditions = slices.Clone(in.Status.Conditions)
	out.Status.Members = slices.Clone(in.Status.Members)
}

func (in *Database) DeepCopyObject() runtime.Object {
	out := new(Database)
	in.DeepCopyInto(out)
	return out
}

func (in *DatabaseList) DeepCopyObject() runtime.Object {
	out := &DatabaseList{TypeMeta: in.TypeMeta, Items: make([]Database, len(in.Items))}
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	for i := range in.Items {
		in.Items[i].DeepCopyInto(&out.Items[i])
	}
	return out
}
