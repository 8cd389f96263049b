package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// answer carries out one command of the harness.
func answer(ctx context.Context, s *subject, line string) (string, error) {
	command, argument, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch command {
	case "count":
		return fmt.Sprintf("objects=%d reconciles=%d", s.count(), s.probe.count.Load()), nil
	case "await":
		return "", await(ctx, s.cache, parseKey(argument))
	case "read":
		warmUp, keys, _ := strings.Cut(argument, " ")
		return timeReads(ctx, s.cache, warmUp, strings.Split(keys, " "))
	case "list":
		return timeLists(ctx, s.cache, argument, s.count())
	case "hold":
		s.probe.hold()
		return "", nil
	case "release":
		reconciles, err := strconv.ParseUint(argument, 10, 64)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("seconds=%.9f", s.probe.release(reconciles).Seconds()), nil
	case "time":
		s.probe.timing.Store(true)
		return "", nil
	case "delays":
		return summarize(s.probe.takeDelays())
	}
	return "", fmt.Errorf("unknown command %q", command)
}

func parseKey(text string) client.ObjectKey {
	namespace, name, _ := strings.Cut(text, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

func await(ctx context.Context, reader client.Reader, key client.ObjectKey) error {
	var pod corev1.Pod
	for {
		if err := reader.Get(ctx, key, &pod); !apierrors.IsNotFound(err) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func timeReads(ctx context.Context, reader client.Reader, warmUp string, texts []string) (string, error) {
	var keys []client.ObjectKey
	for _, text := range texts {
		keys = append(keys, parseKey(text))
	}
	var pod corev1.Pod
	first, repeated, err := timePasses(warmUp, func() error {
		for _, key := range keys {
			if err := reader.Get(ctx, key, &pod); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	reads := float64(len(keys))
	return fmt.Sprintf("first_nanos=%f nanos=%f", float64(first)/reads, float64(repeated)/reads), nil
}

func timeLists(ctx context.Context, reader client.Reader, warmUp string, count int) (string, error) {
	_, repeated, err := timePasses(warmUp, func() error {
		var pods corev1.PodList
		if err := reader.List(ctx, &pods); err != nil {
			return err
		}
		if len(pods.Items) != count {
			return errors.New("a pod is missing from the list")
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("nanos=%d", repeated.Nanoseconds()), nil
}

func summarize(delays []time.Duration) (string, error) {
	if len(delays) == 0 {
		return "", errors.New("no timed pod was reconciled")
	}
	slices.Sort(delays)
	millisAt := func(share float64) float64 {
		rank := int(math.Ceil(share * float64(len(delays))))
		return delays[rank-1].Seconds() * 1e3
	}
	return fmt.Sprintf("samples=%d p50_ms=%f p99_ms=%f", len(delays), millisAt(0.5), millisAt(0.99)), nil
}
