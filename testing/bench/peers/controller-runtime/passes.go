package main

import (
	"strconv"
	"time"
)

const repeatFor = 250 * time.Millisecond

// timePasses runs pass once, then warmUp times untimed, and then for a quarter of a second. It returns the time of the
// first pass, and the mean of those after the warm-up.
func timePasses(warmUp string, pass func() error) (first, repeated time.Duration, err error) {
	untimed, err := strconv.Atoi(warmUp)
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if err := pass(); err != nil {
		return 0, 0, err
	}
	first = time.Since(start)

	for range untimed {
		if err := pass(); err != nil {
			return 0, 0, err
		}
	}

	start = time.Now()
	passes := 0
	for passes == 0 || time.Since(start) < repeatFor {
		if err := pass(); err != nil {
			return 0, 0, err
		}
		passes++
	}
	return first, time.Since(start) / time.Duration(passes), nil
}
