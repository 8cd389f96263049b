apiVersion: training.example.com/v1
kind: TrainingJob
metadata:
  name: llama
  finalizers: [training.example.com/workers]
spec:
  image: train
  gpus: 2
  workers: 2
  command: [torchrun]
  env: [{name: A, value: "1"}, {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}]
  nodeSelector: {gpu: h100}
  backoffLimit: 3
  suspend: false
status:
  phase: Starting
  gpus: 0
  restarts: 1
  attempts: 2
  observedGeneration: 1
  conditions: []
  placement:
    nodes: [a, a]
    gpus: 2
    fingerprint: "41b532cc2ef630ed"
    placedAt: "2025-01-01T00:00:00Z"
    launched: false
    succeeded: [0]
