# What the differential test writes. A key that ends in ? is optional. $one picks one of its items, $some picks
# several in any order, and $rare, beside either, adds items that are seldom picked: most are invalid.
parts:
  - &word {$one: [a, b, c], $rare: [""]}
  - &count {$one: [0, 1, 2, 3], $rare: [-1]}
  - &flag {$one: [true, false]}
  - &words {x?: *word, w?: *word}
  - &metadata
    labels?: {x?: *word, w?: {$one: [a, b], $rare: ["not valid"]}}
    annotations?: *words
    finalizers?: {$one: [[], [], [kit.example.com/a], [kit.example.com/b, kit.example.com/a]]}
    ownerReferences?:
      $some:
        - {apiVersion: kit.example.com/v1, kind: Owner, name: {$one: [a, b]}, uid: u1, controller?: *flag}
        - {apiVersion: kit.example.com/v1, kind: Owner, name: c, uid: u2, blockOwnerDeletion?: *flag}
  - &conditions
    $some:
      - {type: A, status: {$one: ["True", "False"]}, reason: Why, message: *word, lastTransitionTime: "2020-01-01T00:00:00Z"}
      - {type: B, status: "True", reason: {$one: [One, Two]}, message: m, lastTransitionTime: "2020-01-01T00:00:00Z"}
  - &cpu {$one: [100m, "0.1", 2.5m, 1, "1"], $rare: [lots, "-1"]}
  - &containers
    $one:
      - - &main
          name: main
          image: {$one: ["app:1", "app:2", app]}
          args?: {$some: [a, b, c]}
          imagePullPolicy?: {$one: [Always, IfNotPresent], $rare: [Sometimes]}
          env?: {$some: [{name: A, value?: *word}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], $rare: [{name: A, value: again}]}
          ports?:
            $some: [{containerPort: 80, name?: http, protocol?: TCP}, {containerPort: 53, protocol: {$one: [TCP, UDP], $rare: [tcp]}}]
          resources?: {requests?: {cpu?: *cpu, memory?: {$one: [1Gi, 1024Mi, 1e9]}}, limits?: {cpu: {$one: [1, 2]}}}
          readinessProbe?: {httpGet: {port: {$one: [80, http]}, path?: /a}, periodSeconds?: *count}
          securityContext?: {runAsNonRoot?: *flag, capabilities?: {drop: [ALL]}}
      - [*main]
      - [*main, &side {name: side, image: "side:1", command?: [run]}]
      - [*side, *main]
    $rare: [[]]
  - &pod
    containers: *containers
    nodeSelector?: *words
    tolerations?: {$some: [{key: a, operator: Exists}, {key: b, value: *word}]}
    volumes?: {$some: [{name: a, emptyDir: {}}, {name: b, configMap: {name: *word}}], $rare: [{name: c}]}
    serviceAccountName?: *word
    terminationGracePeriodSeconds?: {$one: [0, 5, 30]}
  - &selector {matchLabels: {app: {$one: [web], $rare: [other]}}}
  - &template {metadata: {labels: {app: web, x?: *word}, annotations?: *words}, spec: *pod}
  - &amount {$one: [0, 1, 25%, 50%]}

kinds:
  - {apiVersion: v1, kind: ConfigMap, metadata: *metadata, data?: *words, binaryData?: {z: YQ==}, immutable?: {$one: [false], $rare: [true]}}
  - apiVersion: v1
    kind: Secret
    metadata: *metadata
    type?: {$one: [Opaque], $rare: [kubernetes.io/tls, kit.example.com/own]}
    data?: {x?: {$one: [YQ==, Yg==, ""], $rare: ["*"]}, z?: YQ==}
    stringData?: *words
  - {apiVersion: v1, kind: ServiceAccount, metadata: *metadata, automountServiceAccountToken?: *flag, secrets?: {$some: [{name: a}, {name: b}]}, imagePullSecrets?: {$some: [{name: a}, {name: b}]}}
  - apiVersion: v1
    kind: Service
    metadata: *metadata
    spec:
      type?: {$one: [ClusterIP, ClusterIP, NodePort, LoadBalancer]}
      selector?: *words
      sessionAffinity?: {$one: [None, ClientIP]}
      ports:
        $one:
          - [&http {name: http, port: 80, targetPort?: {$one: [8080, web]}, protocol?: TCP}]
          - [*http, &dns {name: {$one: [dns], $rare: [http]}, port: 53, protocol: {$one: [TCP, UDP]}}]
          - [*dns, *http]
    status: {conditions?: *conditions}
  - apiVersion: v1
    kind: Pod
    metadata: *metadata
    spec: *pod
    status: {phase?: {$one: [Pending, Running]}, message?: *word, conditions?: *conditions}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: *metadata
    spec:
      replicas?: *count
      paused?: *flag
      minReadySeconds?: *count
      selector: *selector
      template: *template
      strategy?: {$one: [{type: Recreate}, {type?: RollingUpdate, rollingUpdate?: {maxSurge?: *amount, maxUnavailable?: *amount}}]}
    status: {replicas: 3, readyReplicas?: *count, observedGeneration?: *count, conditions?: *conditions}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: *metadata
    spec:
      replicas?: *count
      serviceName: {$one: [web], $rare: [other]}
      selector: *selector
      template: *template
      updateStrategy?: {$one: [{type: OnDelete}, {type: RollingUpdate, rollingUpdate?: {partition?: *count}}]}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {$one: [1Gi], $rare: [2Gi]}}}}}]
    status: {replicas: 3, readyReplicas?: *count, currentRevision?: *word}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: *metadata
    spec: {selector: *selector, template: *template, updateStrategy?: {type?: {$one: [OnDelete, RollingUpdate]}, rollingUpdate?: {maxUnavailable?: *amount}}}
    status: {numberReady?: *count, desiredNumberScheduled?: *count}
  - apiVersion: batch/v1
    kind: Job
    metadata: *metadata
    spec:
      parallelism?: *count
      backoffLimit?: *count
      suspend?: *flag
      template: {spec: {restartPolicy: {$one: [Never], $rare: [Always]}, containers: [{name: main, image: {$one: [a], $rare: [b]}}], nodeSelector?: {x: a}}}
    status: {active?: *count, succeeded?: *count, ready?: *count}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: *metadata
    spec: {$one: [{minAvailable: *amount, selector?: {matchLabels?: *words}}, {maxUnavailable: *amount}]}
    status: {currentHealthy?: *count, conditions?: *conditions}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: *metadata, spec?: {holderIdentity?: *word, leaseDurationSeconds?: *count}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: *metadata
    roleRef: {kind: Role, name: {$one: [a], $rare: [b]}, apiGroup?: rbac.authorization.k8s.io}
    subjects?: {$some: [{kind: User, name: *word}, {kind: ServiceAccount, name: a}]}
  - &gadget
    apiVersion: kit.example.com/v1
    kind: Gadget
    metadata: *metadata
    spec:
      size: {$one: [1, 2, 3], $rare: [0, big]}
      replicas?: *count
      mode?: {$one: [fast, slow], $rare: [other]}
      note?: {$one: [a, b, null]}
      port?: {$one: [1, a]}
      ratio?: {$one: [0.5, 1, 2]}
      granular?: *words
      atomic?: *words
      list?: {$some: [a, b, c]}
      set?: {$some: [a, b, c], $rare: [a]}
      map?: {$some: [{name: a, value?: *word}, {name: a, zone: west, value?: *word}, {name: b, inner?: *words}], $rare: [{name: a}, {value: a}]}
      nested?: {depth?: *count, inner?: {x?: *word}}
      free?: {x?: {$one: [a, 1, {w: *word}, [a, b]]}, z?: *words}
    status: {phase?: *word, replicas?: *count, conditions?: *conditions}
  - *gadget
  - *gadget
  - *gadget

crd:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gadgets.kit.example.com}
  spec:
    group: kit.example.com
    scope: Namespaced
    names: {kind: Gadget, plural: gadgets}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                required: [size]
                properties:
                  size: {type: integer, minimum: 1}
                  replicas: &integer {type: integer}
                  mode: {type: string, enum: [fast, slow], default: slow}
                  note: {type: string, nullable: true}
                  port: {x-kubernetes-int-or-string: true}
                  ratio: {type: number}
                  granular: &strings {type: object, additionalProperties: &string {type: string}}
                  atomic: {type: object, additionalProperties: *string, x-kubernetes-map-type: atomic}
                  list: {type: array, items: *string}
                  set: {type: array, items: *string, x-kubernetes-list-type: set}
                  map:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name, zone]
                    items:
                      type: object
                      required: [name]
                      properties: {name: *string, zone: {type: string, default: east}, value: *string, inner: *strings}
                  nested:
                    type: object
                    properties: {depth: {type: integer, default: 1}, inner: {type: object, properties: {x: *string}}}
                  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              status:
                type: object
                properties:
                  phase: *string
                  replicas: *integer
                  conditions:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [type]
                    items:
                      type: object
                      required: [type]
                      properties: {type: *string, status: *string, reason: *string, message: *string, lastTransitionTime: *string}
