# What a real API server held after release bc794dd had run these jobs. Never edit it.
apiVersion: v1
items:
- apiVersion: training.example.com/v1
  kind: TrainingJob
  metadata:
    creationTimestamp: "2026-12-26T20:02:58Z"
    finalizers:
    - training.example.com/workers
    generation: 1
    managedFields:
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:finalizers:
            .: {}
            v:"training.example.com/workers": {}
      manager: gpu-jobs
      operation: Update
      time: "2026-12-26T20:02:58Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:backoffLimit: {}
          f:command: {}
          f:env: {}
          f:gpus: {}
          f:image: {}
          f:nodeSelector:
            .: {}
            f:gpu: {}
          f:suspend: {}
          f:workers: {}
      manager: kubectl-create
      operation: Update
      time: "2026-12-26T20:02:58Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          .: {}
          f:attempts: {}
          f:conditions: {}
          f:gpus: {}
          f:observedGeneration: {}
          f:phase: {}
          f:placement:
            .: {}
            f:fingerprint: {}
            f:gpus: {}
            f:launched: {}
            f:nodes: {}
            f:placedAt: {}
          f:restarts: {}
      manager: gpu-jobs
      operation: Update
      subresource: status
      time: "2026-12-26T20:03:03Z"
    name: llama
    namespace: default
    resourceVersion: "232"
    uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
  spec:
    backoffLimit: 3
    command:
    - torchrun
    - train.py
    env:
    - name: A
      value: "1"
    - name: B
      valueFrom:
        secretKeyRef:
          key: k
          name: s
    gpus: 2
    image: train
    nodeSelector:
      gpu: h100
    suspend: false
    workers: 2
  status:
    attempts: 1
    conditions:
    - lastTransitionTime: "2026-12-26T20:02:58Z"
      message: Every worker has its GPUs
      observedGeneration: 1
      reason: Placed
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T20:03:03Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T20:02:58Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "False"
      type: Complete
    - lastTransitionTime: "2026-12-26T20:02:58Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "False"
      type: Failed
    gpus: 4
    observedGeneration: 1
    phase: Running
    placement:
      fingerprint: 022148290d56c5ce
      gpus: 2
      launched: true
      nodes:
      - a
      - a
      placedAt: "2026-12-26T20:02:58Z"
    restarts: 0
- apiVersion: training.example.com/v1
  kind: TrainingJob
  metadata:
    creationTimestamp: "2026-12-26T20:02:59Z"
    finalizers:
    - training.example.com/workers
    generation: 1
    managedFields:
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:finalizers:
            .: {}
            v:"training.example.com/workers": {}
      manager: gpu-jobs
      operation: Update
      time: "2026-12-26T20:02:59Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:backoffLimit: {}
          f:gpus: {}
          f:image: {}
          f:suspend: {}
          f:workers: {}
      manager: kubectl-create
      operation: Update
      time: "2026-12-26T20:02:59Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          .: {}
          f:attempts: {}
          f:conditions: {}
          f:gpus: {}
          f:observedGeneration: {}
          f:phase: {}
          f:placement:
            .: {}
            f:fingerprint: {}
            f:gpus: {}
            f:launched: {}
            f:nodes: {}
            f:placedAt: {}
          f:restarts: {}
      manager: gpu-jobs
      operation: Update
      subresource: status
      time: "2026-12-26T20:03:03Z"
    name: plain
    namespace: default
    resourceVersion: "235"
    uid: d8378c71-030d-4319-b291-f07cabe045f2
  spec:
    backoffLimit: 3
    gpus: 1
    image: train
    suspend: false
    workers: 1
  status:
    attempts: 1
    conditions:
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Every worker has its GPUs
      observedGeneration: 1
      reason: Placed
      status: "True"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T20:03:03Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "False"
      type: Complete
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Every worker runs or has succeeded
      observedGeneration: 1
      reason: WorkersRunning
      status: "False"
      type: Failed
    gpus: 1
    observedGeneration: 1
    phase: Running
    placement:
      fingerprint: 3238d2b7fa19dfa7
      gpus: 1
      launched: true
      nodes:
      - a
      placedAt: "2026-12-26T20:02:59Z"
    restarts: 0
- apiVersion: training.example.com/v1
  kind: TrainingJob
  metadata:
    creationTimestamp: "2026-12-26T20:02:59Z"
    finalizers:
    - training.example.com/workers
    generation: 1
    managedFields:
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:finalizers:
            .: {}
            v:"training.example.com/workers": {}
      manager: gpu-jobs
      operation: Update
      time: "2026-12-26T20:02:59Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          .: {}
          f:attempts: {}
          f:conditions: {}
          f:gpus: {}
          f:observedGeneration: {}
          f:phase: {}
          f:restarts: {}
      manager: gpu-jobs
      operation: Update
      subresource: status
      time: "2026-12-26T20:02:59Z"
    - apiVersion: training.example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:backoffLimit: {}
          f:gpus: {}
          f:image: {}
          f:suspend: {}
          f:workers: {}
      manager: kubectl-create
      operation: Update
      time: "2026-12-26T20:02:59Z"
    name: waiting
    namespace: default
    resourceVersion: "227"
    uid: a4b953c9-24ce-4226-83f4-b4c8863c57ca
  spec:
    backoffLimit: 3
    gpus: 4
    image: train
    suspend: false
    workers: 1
  status:
    attempts: 0
    conditions:
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Needs 1 x 4 GPUs. 1 usable nodes have 3 free for it, which is room
        for 0 workers
      observedGeneration: 1
      reason: InsufficientGPUs
      status: "False"
      type: Scheduled
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Needs 1 x 4 GPUs. 1 usable nodes have 3 free for it, which is room
        for 0 workers
      observedGeneration: 1
      reason: InsufficientGPUs
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Needs 1 x 4 GPUs. 1 usable nodes have 3 free for it, which is room
        for 0 workers
      observedGeneration: 1
      reason: InsufficientGPUs
      status: "False"
      type: Complete
    - lastTransitionTime: "2026-12-26T20:02:59Z"
      message: Needs 1 x 4 GPUs. 1 usable nodes have 3 free for it, which is room
        for 0 workers
      observedGeneration: 1
      reason: InsufficientGPUs
      status: "False"
      type: Failed
    gpus: 0
    observedGeneration: 1
    phase: Pending
    restarts: 0
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-26T20:02:58Z"
    generation: 1
    labels:
      training.example.com/attempt: "1"
      training.example.com/job-uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
      training.example.com/rank: "0"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            f:training.example.com/attempt: {}
            f:training.example.com/job-uid: {}
            f:training.example.com/rank: {}
          f:ownerReferences:
            k:{"uid":"e597b275-79ea-4241-b9a8-b7fd3e5c6bfe"}: {}
        f:spec:
          f:affinity:
            f:nodeAffinity:
              f:requiredDuringSchedulingIgnoredDuringExecution: {}
          f:containers:
            k:{"name":"worker"}:
              .: {}
              f:command: {}
              f:env:
                k:{"name":"A"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"B"}:
                  .: {}
                  f:name: {}
                  f:valueFrom:
                    f:secretKeyRef: {}
                k:{"name":"PET_MASTER_ADDR"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_MASTER_PORT"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NNODES"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NODE_RANK"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NPROC_PER_NODE"}:
                  .: {}
                  f:name: {}
                  f:value: {}
              f:image: {}
              f:name: {}
              f:resources:
                f:limits:
                  f:nvidia.com/gpu: {}
          f:hostname: {}
          f:restartPolicy: {}
          f:subdomain: {}
          f:tolerations: {}
      manager: gpu-jobs
      operation: Apply
      time: "2026-12-26T20:02:58Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:phase: {}
      manager: kubectl-patch
      operation: Update
      subresource: status
      time: "2026-12-26T20:03:03Z"
    name: llama-h7orqh2pel-0
    namespace: default
    ownerReferences:
    - apiVersion: training.example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: TrainingJob
      name: llama
      uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
    resourceVersion: "230"
    uid: a08287ac-1122-4c36-bfe2-7476d6d766ee
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - a
    containers:
    - command:
      - torchrun
      - train.py
      env:
      - name: PET_NNODES
        value: "2"
      - name: PET_NPROC_PER_NODE
        value: "2"
      - name: PET_NODE_RANK
        value: "0"
      - name: PET_MASTER_ADDR
        value: worker-0.llama-h7orqh2pel-workers
      - name: PET_MASTER_PORT
        value: "29500"
      - name: A
        value: "1"
      - name: B
        valueFrom:
          secretKeyRef:
            key: k
            name: s
      image: train
      imagePullPolicy: Always
      name: worker
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: worker-0
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    subdomain: llama-h7orqh2pel-workers
    terminationGracePeriodSeconds: 30
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-26T20:02:58Z"
      status: "True"
      type: PodScheduled
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-26T20:02:58Z"
    generation: 1
    labels:
      training.example.com/attempt: "1"
      training.example.com/job-uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
      training.example.com/rank: "1"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            f:training.example.com/attempt: {}
            f:training.example.com/job-uid: {}
            f:training.example.com/rank: {}
          f:ownerReferences:
            k:{"uid":"e597b275-79ea-4241-b9a8-b7fd3e5c6bfe"}: {}
        f:spec:
          f:affinity:
            f:nodeAffinity:
              f:requiredDuringSchedulingIgnoredDuringExecution: {}
          f:containers:
            k:{"name":"worker"}:
              .: {}
              f:command: {}
              f:env:
                k:{"name":"A"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"B"}:
                  .: {}
                  f:name: {}
                  f:valueFrom:
                    f:secretKeyRef: {}
                k:{"name":"PET_MASTER_ADDR"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_MASTER_PORT"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NNODES"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NODE_RANK"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NPROC_PER_NODE"}:
                  .: {}
                  f:name: {}
                  f:value: {}
              f:image: {}
              f:name: {}
              f:resources:
                f:limits:
                  f:nvidia.com/gpu: {}
          f:hostname: {}
          f:restartPolicy: {}
          f:subdomain: {}
          f:tolerations: {}
      manager: gpu-jobs
      operation: Apply
      time: "2026-12-26T20:02:58Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:phase: {}
      manager: kubectl-patch
      operation: Update
      subresource: status
      time: "2026-12-26T20:03:03Z"
    name: llama-h7orqh2pel-1
    namespace: default
    ownerReferences:
    - apiVersion: training.example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: TrainingJob
      name: llama
      uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
    resourceVersion: "231"
    uid: 190c421a-6c98-4fde-81ea-c5a5491b3d94
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - a
    containers:
    - command:
      - torchrun
      - train.py
      env:
      - name: PET_NNODES
        value: "2"
      - name: PET_NPROC_PER_NODE
        value: "2"
      - name: PET_NODE_RANK
        value: "1"
      - name: PET_MASTER_ADDR
        value: worker-0.llama-h7orqh2pel-workers
      - name: PET_MASTER_PORT
        value: "29500"
      - name: A
        value: "1"
      - name: B
        valueFrom:
          secretKeyRef:
            key: k
            name: s
      image: train
      imagePullPolicy: Always
      name: worker
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: worker-1
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    subdomain: llama-h7orqh2pel-workers
    terminationGracePeriodSeconds: 30
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-26T20:02:58Z"
      status: "True"
      type: PodScheduled
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-26T20:02:59Z"
    generation: 1
    labels:
      training.example.com/attempt: "1"
      training.example.com/job-uid: d8378c71-030d-4319-b291-f07cabe045f2
      training.example.com/rank: "0"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            f:training.example.com/attempt: {}
            f:training.example.com/job-uid: {}
            f:training.example.com/rank: {}
          f:ownerReferences:
            k:{"uid":"d8378c71-030d-4319-b291-f07cabe045f2"}: {}
        f:spec:
          f:affinity:
            f:nodeAffinity:
              f:requiredDuringSchedulingIgnoredDuringExecution: {}
          f:containers:
            k:{"name":"worker"}:
              .: {}
              f:env:
                k:{"name":"PET_MASTER_ADDR"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_MASTER_PORT"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NNODES"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NODE_RANK"}:
                  .: {}
                  f:name: {}
                  f:value: {}
                k:{"name":"PET_NPROC_PER_NODE"}:
                  .: {}
                  f:name: {}
                  f:value: {}
              f:image: {}
              f:name: {}
              f:resources:
                f:limits:
                  f:nvidia.com/gpu: {}
          f:hostname: {}
          f:restartPolicy: {}
          f:subdomain: {}
          f:tolerations: {}
      manager: gpu-jobs
      operation: Apply
      time: "2026-12-26T20:02:59Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:phase: {}
      manager: kubectl-patch
      operation: Update
      subresource: status
      time: "2026-12-26T20:03:03Z"
    name: plain-rqv6sc4jcf-0
    namespace: default
    ownerReferences:
    - apiVersion: training.example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: TrainingJob
      name: plain
      uid: d8378c71-030d-4319-b291-f07cabe045f2
    resourceVersion: "234"
    uid: a0ea0a03-6123-4b15-a720-92b0f1add9e1
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - a
    containers:
    - env:
      - name: PET_NNODES
        value: "1"
      - name: PET_NPROC_PER_NODE
        value: "1"
      - name: PET_NODE_RANK
        value: "0"
      - name: PET_MASTER_ADDR
        value: worker-0.plain-rqv6sc4jcf-workers
      - name: PET_MASTER_PORT
        value: "29500"
      image: train
      imagePullPolicy: Always
      name: worker
      resources:
        limits:
          nvidia.com/gpu: "1"
        requests:
          nvidia.com/gpu: "1"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: worker-0
    nodeName: a
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    subdomain: plain-rqv6sc4jcf-workers
    terminationGracePeriodSeconds: 30
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-26T20:02:59Z"
      status: "True"
      type: PodScheduled
    phase: Running
    qosClass: BestEffort
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-26T20:02:58Z"
    labels:
      training.example.com/job-uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            f:training.example.com/job-uid: {}
          f:ownerReferences:
            k:{"uid":"e597b275-79ea-4241-b9a8-b7fd3e5c6bfe"}: {}
        f:spec:
          f:clusterIP: {}
          f:ports:
            k:{"port":29500,"protocol":"TCP"}:
              .: {}
              f:name: {}
              f:port: {}
          f:publishNotReadyAddresses: {}
          f:selector: {}
      manager: gpu-jobs
      operation: Apply
      time: "2026-12-26T20:02:58Z"
    name: llama-h7orqh2pel-workers
    namespace: default
    ownerReferences:
    - apiVersion: training.example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: TrainingJob
      name: llama
      uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
    resourceVersion: "208"
    uid: 4a6a41a5-4428-4624-a4d8-a496e7c2d384
  spec:
    clusterIP: None
    clusterIPs:
    - None
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: rendezvous
      port: 29500
      protocol: TCP
      targetPort: 29500
    publishNotReadyAddresses: true
    selector:
      training.example.com/job-uid: e597b275-79ea-4241-b9a8-b7fd3e5c6bfe
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-26T20:02:59Z"
    labels:
      training.example.com/job-uid: d8378c71-030d-4319-b291-f07cabe045f2
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            f:training.example.com/job-uid: {}
          f:ownerReferences:
            k:{"uid":"d8378c71-030d-4319-b291-f07cabe045f2"}: {}
        f:spec:
          f:clusterIP: {}
          f:ports:
            k:{"port":29500,"protocol":"TCP"}:
              .: {}
              f:name: {}
              f:port: {}
          f:publishNotReadyAddresses: {}
          f:selector: {}
      manager: gpu-jobs
      operation: Apply
      time: "2026-12-26T20:02:59Z"
    name: plain-rqv6sc4jcf-workers
    namespace: default
    ownerReferences:
    - apiVersion: training.example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: TrainingJob
      name: plain
      uid: d8378c71-030d-4319-b291-f07cabe045f2
    resourceVersion: "220"
    uid: c4b2057a-e0c0-4074-9258-cb506a57787a
  spec:
    clusterIP: None
    clusterIPs:
    - None
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: rendezvous
      port: 29500
      protocol: TCP
      targetPort: 29500
    publishNotReadyAddresses: true
    selector:
      training.example.com/job-uid: d8378c71-030d-4319-b291-f07cabe045f2
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
kind: List
metadata:
  resourceVersion: ""
