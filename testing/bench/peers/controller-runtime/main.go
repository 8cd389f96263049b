// The controller-runtime peer of trimtab-bench.
//
//	controller-runtime [-tuned] sync|cache|controller|custom|operator|webhook
//
// It caches all Pods of the cluster in KUBECONFIG, or all Databases in the role custom, and speaks the line protocol
// that the harness's agent.rs defines. In the role operator it reconciles Apps, and in the role webhook it mutates
// pods.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"
)

func main() {
	tuned := flag.Bool("tuned", false, "apply the advice of controller-runtime's documentation for large caches")
	flag.Parse()
	if err := run(context.Background(), flag.Arg(0), *tuned); err != nil {
		fail(err)
	}
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "controller-runtime peer:", err)
	os.Exit(1)
}

func run(ctx context.Context, role string, tuned bool) error {
	if !slices.Contains([]string{"sync", "cache", "controller", "custom", "operator", "webhook"}, role) {
		return errors.New("the role must be sync, cache, controller, custom, operator or webhook")
	}
	// Falling back to ~/.kube/config could put this load on a cluster that matters.
	if os.Getenv("KUBECONFIG") == "" {
		return errors.New("set KUBECONFIG to the cluster to read")
	}
	commands := make(chan string)
	if role != "sync" {
		go readCommands(commands)
	}
	if role == "operator" {
		return operate(ctx, commands)
	}
	if role == "webhook" {
		return serveWebhook(ctx)
	}

	began := time.Now()
	subject, err := start(ctx, tuned, role)
	if err != nil {
		return err
	}
	took := time.Since(began)
	cpu, peak, err := usage()
	if err != nil {
		return err
	}
	fmt.Printf("objects=%d seconds=%.3f cpu_seconds=%.2f peak_rss_mib=%.1f\n",
		subject.count(), took.Seconds(), cpu.Seconds(), peak)
	if role == "sync" {
		return nil
	}

	for line := range commands {
		reply, err := answer(ctx, subject, line)
		if err != nil {
			return err
		}
		fmt.Println(reply)
	}
	return nil
}

// readCommands ends the process with the input, so that it never outlives the harness, even in mid-sync.
func readCommands(commands chan<- string) {
	input := bufio.NewReader(os.Stdin)
	for {
		line, err := input.ReadString('\n')
		if err != nil {
			os.Exit(0)
		}
		commands <- line
	}
}
