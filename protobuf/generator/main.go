// The generator reads the Go types of Kubernetes by reflection.
//
//	go run . table > ../src/table/generated.rs
//	go run . types > ../../testing/src/fake/types/generated.rs
//	go run . samples FOLDER
package main

import (
	"fmt"
	"os"
)

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "table":
		writeTable(describe())
	case len(os.Args) == 2 && os.Args[1] == "types":
		writeTypes()
	case len(os.Args) == 3 && os.Args[1] == "samples":
		writeSamples(os.Args[2])
	default:
		fmt.Fprintln(os.Stderr, "usage: generator table | types | samples FOLDER")
		os.Exit(2)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
