apiVersion: training.example.com/v1
kind: TrainingJob
metadata:
  name: llama
spec:
  image: pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime
  gpus: 2
  workers: 2
  command: [torchrun, train.py]
  env:
    - {name: EPOCHS, value: "3"}
  resources:
    requests: {cpu: 8, memory: 32Gi}
    limits: {memory: 32Gi}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 100Gi}}
  volumeMounts:
    - {name: scratch, mountPath: /scratch}
