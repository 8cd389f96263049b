package main

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Release is what the Go types of one Kubernetes release say about both formats.
type Release struct {
	// Kinds maps "API_VERSION KIND" to the name of its message.
	Kinds    map[string]string
	Messages map[string][]Field
}

// Field has the members of the Rust type of the same name. Shape and Type are Rust expressions.
type Field struct {
	Number int
	Name   string
	Shape  string
	Type   string
}

// The types that have a JSON form of their own.
var special = map[string]string{
	"meta/v1.Time":             "Time",
	"meta/v1.MicroTime":        "MicroTime",
	"meta/v1.FieldsV1":         "Json",
	"pkg/runtime.RawExtension": "Json",
	"api/resource.Quantity":    "Quantity",
	"util/intstr.IntOrString":  "IntOrString",
}

var marshaler = reflect.TypeFor[interface{ MarshalJSON() ([]byte, error) }]()

// kinds gives every kind that has object metadata, and those that any resource reads or answers with.
func kinds() map[schema.GroupVersionKind]reflect.Type {
	found := map[schema.GroupVersionKind]reflect.Type{
		{Version: "v1", Kind: "Status"}:                             reflect.TypeFor[metav1.Status](),
		{Version: "v1", Kind: "DeleteOptions"}:                      reflect.TypeFor[metav1.DeleteOptions](),
		metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"): reflect.TypeFor[metav1.PartialObjectMetadata](),
	}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, has := goType.FieldByName("ObjectMeta"); has {
			found[kind] = goType
		}
	}
	return found
}

func describe() Release {
	release := Release{Kinds: map[string]string{}, Messages: map[string][]Field{}}
	release.add(reflect.TypeFor[metav1.ListMeta]())
	for kind, goType := range kinds() {
		release.Kinds[kind.GroupVersion().String()+" "+kind.Kind] = release.add(goType)
	}
	return release
}

// nameOf gives, for example, "core/v1.Pod".
func nameOf(goType reflect.Type) string {
	path := strings.Split(goType.PkgPath(), "/")
	return strings.Join(path[max(len(path)-2, 0):], "/") + "." + goType.Name()
}

// staticName gives, for example, "CORE_V1_POD".
func staticName(goType reflect.Type) string {
	return strings.ToUpper(strings.NewReplacer("/", "_", ".", "_").Replace(nameOf(goType)))
}

// add describes a struct and all that it holds, and returns the name of its message.
func (r Release) add(goType reflect.Type) string {
	name := staticName(goType)
	if _, known := r.Messages[name]; known {
		return name
	}
	// A struct can hold itself.
	r.Messages[name] = nil
	fields := []Field{}
	for index := range goType.NumField() {
		if field := goType.Field(index); field.Type != reflect.TypeFor[metav1.TypeMeta]() {
			fields = append(fields, r.field(goType, field))
		}
	}
	r.Messages[name] = fields
	return name
}

func (r Release) field(owner reflect.Type, field reflect.StructField) Field {
	name, shape, element := inJSON(owner, field)
	return Field{numberOf(owner, field), name, shape, r.typeOf(element)}
}

// inJSON gives a field's name, its shape, and its type or that of its elements.
func inJSON(owner reflect.Type, field reflect.StructField) (string, string, reflect.Type) {
	json := strings.Split(field.Tag.Get("json"), ",")
	result := Field{Name: json[0]}
	omitsEmpty := slices.Contains(json[1:], "omitempty")
	goType := field.Type
	choose := func(omitted, written string) string {
		if omitsEmpty {
			return omitted
		}
		return written
	}
	switch {
	case result.Name == "" && field.Anonymous && goType.Kind() == reflect.Struct:
		result.Shape = "Inline"
	case result.Name == "" || result.Name == "-":
		panic(fmt.Sprintf("%v.%s has no name in JSON", owner, field.Name))
	case goType.Kind() == reflect.Pointer:
		result.Shape = choose("Pointer", "PointerOrNull")
		goType = goType.Elem()
	case goType.Kind() == reflect.Map:
		result.Shape = "Map"
		goType = goType.Elem()
	case isBytes(goType):
		result.Shape = choose("OmitZero", "PointerOrNull")
	case goType.Kind() == reflect.Slice:
		result.Shape = choose("List", "ListOrNull")
		goType = goType.Elem()
	case slices.Contains(json[1:], "omitzero"):
		if special[nameOf(goType)] != "Time" {
			panic(fmt.Sprintf("%v.%s has omitzero, and is no Time", owner, field.Name))
		}
		result.Shape = "OmitZero"
	case strings.HasSuffix(special[nameOf(goType)], "Time"):
		result.Shape = choose("Value", "RequiredTime")
	case goType.Kind() == reflect.Struct:
		result.Shape = "Value"
	default:
		result.Shape = choose("OmitZero", "Value")
	}
	return result.Name, result.Shape, goType
}

func isBytes(goType reflect.Type) bool {
	return goType.Kind() == reflect.Slice && goType.Elem().Kind() == reflect.Uint8
}

func (r Release) typeOf(goType reflect.Type) string {
	if name, is := special[nameOf(goType)]; is {
		return name
	}
	switch {
	case goType.Implements(marshaler):
		panic(fmt.Sprintf("%v has a JSON form of its own", goType))
	case isBytes(goType):
		return "Bytes"
	case goType.Kind() == reflect.Slice && goType.Elem().Kind() == reflect.String:
		return "Strings"
	case goType.Kind() == reflect.Struct:
		return "Struct(&" + r.add(goType) + ")"
	}
	name, is := map[reflect.Kind]string{
		reflect.String: "Text", reflect.Bool: "Bool", reflect.Int32: "Int32", reflect.Int64: "Int64",
	}[goType.Kind()]
	if !is {
		panic(fmt.Sprintf("the table has no type for %v", goType))
	}
	return name
}

func numberOf(owner reflect.Type, field reflect.StructField) int {
	tag := strings.Split(field.Tag.Get("protobuf"), ",")
	if len(tag) < 2 {
		panic(fmt.Sprintf("%v.%s has no field number", owner, field.Name))
	}
	return must(strconv.Atoi(tag[1]))
}
