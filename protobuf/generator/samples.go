package main

import (
	"bytes"
	"encoding/json"
	"math/rand"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// filler sets the fields of an object. Each chance is from 0 to 1.
type filler struct {
	random *rand.Rand
	// That a pointer, a list or a map is there.
	present float64
	// That a scalar is not its zero value.
	nonZero float64
}

// writeSamples writes NAME.pb and NAME.json for several objects of every kind.
func writeSamples(folder string) {
	fillers := map[string]filler{
		"none":  {},
		"full":  {present: 1, nonZero: 1},
		"zeros": {present: 1},
		"some":  {present: 0.7, nonZero: 0.5},
	}
	serializer := protobuf.NewSerializer(nil, nil)
	for kind, goType := range kinds() {
		for name, filler := range fillers {
			filler.random = rand.New(rand.NewSource(1))
			filled := reflect.New(goType)
			filler.fill(filled.Elem(), map[reflect.Type]int{})

			// A server answers with what it has decoded from etcd, which holds protobuf.
			stored := must(filled.Interface().(interface{ Marshal() ([]byte, error) }).Marshal())
			object := reflect.New(goType).Interface().(runtime.Object)
			check(object.(interface{ Unmarshal([]byte) error }).Unmarshal(stored))
			object.GetObjectKind().SetGroupVersionKind(kind)

			var body bytes.Buffer
			check(serializer.Encode(object, &body))
			path := filepath.Join(folder, strings.Join([]string{kind.Kind, kind.Group, kind.Version, name}, "-"))
			check(os.WriteFile(path+".pb", body.Bytes(), 0o644))
			check(os.WriteFile(path+".json", must(json.Marshal(object)), 0o644))
		}
	}
}

func pick[T any](f filler, choices ...T) T {
	return choices[f.random.Intn(len(choices))]
}

// scalar gives a value of a type that holds no other, or nil.
func (f filler) scalar(value reflect.Value) any {
	instant := time.Unix(pick[int64](f, 0, -1, 1_700_000_000, 4_000_000_000), pick[int64](f, 0, 123_456_789))
	raw := []byte(pick(f, `{"f:a":{}}`, `{"list":[1,2.5,"<é>",null]}`))
	switch value.Interface().(type) {
	case metav1.Time:
		return metav1.NewTime(instant)
	case metav1.MicroTime:
		return metav1.NewMicroTime(instant)
	case metav1.FieldsV1:
		var fields metav1.FieldsV1
		check(fields.UnmarshalJSON(raw))
		return fields
	case runtime.RawExtension:
		return runtime.RawExtension{Raw: raw}
	case resource.Quantity:
		return resource.MustParse(pick(f, "100m", "1.5Gi", "-3", "1e3"))
	case intstr.IntOrString:
		return pick(f, intstr.FromInt32(-8), intstr.FromString("25%"), intstr.FromString(""))
	case []byte:
		return []byte(pick(f, "a", "\x00\xff\xfe>?"))
	}
	switch value.Kind() {
	case reflect.String:
		return pick(f, "plain", "\"quoted\"\\\n\x00<é>😀", "not \xff UTF-8 \xf0\x9f\x98")
	case reflect.Bool:
		return true
	case reflect.Int32:
		return pick[int32](f, 1, -1, 300, 1<<31-1, -1<<31)
	case reflect.Int64:
		return pick[int64](f, 1, -1, 1<<63-1, -1<<63)
	}
	return nil
}

// fill counts in `within` the structs that it is inside, because one can hold itself.
func (f filler) fill(value reflect.Value, within map[reflect.Type]int) {
	goType := value.Type()
	if scalar := f.scalar(value); scalar != nil {
		if f.random.Float64() < f.nonZero {
			value.Set(reflect.ValueOf(scalar).Convert(goType))
		}
		return
	}
	if value.Kind() == reflect.Struct {
		within[goType]++
		for index := range value.NumField() {
			f.fill(value.Field(index), within)
		}
		within[goType]--
		return
	}
	if within[goType.Elem()] > 1 || f.random.Float64() >= f.present {
		return
	}
	element := func() reflect.Value {
		element := reflect.New(goType.Elem()).Elem()
		f.fill(element, within)
		return element
	}
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(element().Addr())
	case reflect.Slice:
		value.Set(reflect.Append(value, element(), element()))
	case reflect.Map:
		value.Set(reflect.MakeMap(goType))
		for _, key := range []string{"", "a \"key\""} {
			value.SetMapIndex(reflect.ValueOf(key).Convert(goType.Key()), element())
		}
	}
}
