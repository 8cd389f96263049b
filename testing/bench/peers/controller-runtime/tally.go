package main

import (
	"fmt"
	"sync"
)

const touchedAnnotation = "bench.example.com/touched"

// tally is what the operator tells the harness about its reconciles.
type tally struct {
	mutex             sync.Mutex
	running, finished int
	// touched holds the apps that were reconciled without an error while they had the harness's annotation.
	touched map[string]bool
}

func newTally() *tally {
	return &tally{touched: map[string]bool{}}
}

// count runs one reconcile of app.
func (t *tally) count(app *App, reconcile func() error) error {
	_, touched := app.Annotations[touchedAnnotation]
	t.mutex.Lock()
	t.running++
	t.mutex.Unlock()

	err := reconcile()

	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.running--
	t.finished++
	if err == nil && touched {
		t.touched[app.Name] = true
	}
	return err
}

// String is the answer to the command count.
func (t *tally) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return fmt.Sprintf("running=%d reconciles=%d touched=%d", t.running, t.finished, len(t.touched))
}
