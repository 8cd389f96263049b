# For each kind: the least object, and the values that a case can give each of some fields. A null
# leaves the field out. The first value is that of a new object.
ConfigMap:
  base: {}
  fields:
    /data: [null, {}, {a: "1"}, {a: ""}, {a: "1", b: "2"}, {b: "2"}, {b: "3", c.d: "4"}]
    /binaryData: [null, {z: AAE=}, {z: ""}]
Secret:
  base: {}
  fields:
    /data: [null, {}, {a: MQ==}, {a: MQ==, b: Mg==}, {b: ""}]
    /type: [null, Opaque, ""]
Service:
  base: {spec: {}}
  fields:
    /spec/ports:
      - [{name: a, port: 80}]
      - [{name: a, port: 80, protocol: TCP}]
      - [{name: a, port: 80, protocol: UDP}]
      - [{name: a, port: 80, targetPort: 80}]
      - [{name: a, port: 80, targetPort: 0}]
      - [{name: a, port: 80, targetPort: web}]
      - [{name: a, port: 80}, {name: b, port: 81}]
      - [{name: b, port: 81}, {name: a, port: 80}]
      - [{name: c, port: 82}]
    /spec/selector: [null, {}, {app: a}, {app: a, tier: b}]
    /spec/type: [null, ClusterIP, NodePort, ""]
    /spec/externalTrafficPolicy: [null, Cluster, Local]
    /spec/publishNotReadyAddresses: [null, false, true]
    /spec/sessionAffinity: [null, None, ClientIP]
Deployment:
  base: &workload
    spec:
      selector: {matchLabels: {app: a}}
      template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: "app:1"}]}}
  fields:
    /spec/replicas: [null, 0, 1, 2]
    /spec/paused: [null, false, true]
    /spec/minReadySeconds: [null, 0, 5]
    /spec/strategy:
      - null
      - {}
      - {type: RollingUpdate}
      - {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
      - {rollingUpdate: {maxSurge: 1}}
    /spec/template/spec/nodeSelector: [null, {}, {a: b}, {a: b, c: d}]
    /spec/template/spec/tolerations: [null, [], [{key: a}], [{key: a, operator: Exists}], [{key: a, value: ""}]]
    /spec/template/spec/securityContext: [null, {}, {runAsUser: 0}, {runAsUser: 1, runAsNonRoot: false}]
    /spec/template/spec/imagePullSecrets: [null, [], [{name: a}], [{name: b}, {name: a}]]
    /spec/template/spec/volumes:
      - null
      - [{name: v, emptyDir: {}}]
      - [{name: v, emptyDir: {sizeLimit: 1024Mi}}]
      - [{name: v, emptyDir: {sizeLimit: 1Gi}}]
      - [{name: w, configMap: {name: c}}]
      - [{name: w, configMap: {name: c, defaultMode: 420}}]
    /spec/template/spec/containers/0/args: [null, [], [a], [a, b], [b, a]]
    /spec/template/spec/containers/0/imagePullPolicy: [null, "", IfNotPresent, Always]
    /spec/template/spec/containers/0/resources:
      - null
      - {}
      - {requests: {cpu: "0.5"}}
      - {requests: {cpu: 500m}}
      - {requests: {cpu: 500m, memory: 1Gi}}
      - {requests: {cpu: 500m, memory: "1073741824"}}
      - {requests: {cpu: "0.0001"}}
      - {limits: {cpu: 1000m}}
    /spec/template/spec/containers/0/env:
      - null
      - []
      - [{name: A}]
      - [{name: A, value: ""}]
      - [{name: A, value: "1"}, {name: B, value: "2"}]
      - [{name: B, value: "2"}, {name: A, value: "1"}]
      - [{name: A, value: "1"}, {name: C, value: "3"}, {name: B, value: "2"}]
      - [{name: C, value: "3"}]
      - [{name: D, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      - [{name: D, valueFrom: {fieldRef: {fieldPath: metadata.name, apiVersion: v1}}}]
      - [{name: E, valueFrom: {secretKeyRef: {name: s, key: k, optional: true}}}]
      - [{name: E, valueFrom: {secretKeyRef: {name: s, key: k}}}]
      - [{name: F, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
      - [{name: F, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]
StatefulSet:
  base: *workload
  fields:
    /spec/replicas: [null, 1, 3]
    /spec/updateStrategy: [null, {}, {type: OnDelete}, {rollingUpdate: {partition: 0}}]
    # They cannot change, so a wrong skip would hide a refusal.
    /spec/volumeClaimTemplates:
      - [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], storageClassName: s, resources: {requests: {storage: 1Gi}}}}]
      - [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], storageClassName: s, volumeMode: Filesystem, resources: {requests: {storage: 1024Mi}}}}]
      - [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      - [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], storageClassName: s, volumeMode: Block, resources: {requests: {storage: 1Gi}}}}]
RoleBinding:
  base: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}}
  fields:
    /roleRef/apiGroup: [rbac.authorization.k8s.io, ""]
    /subjects:
      - null
      - []
      - [{kind: User, name: u}]
      - [{kind: User, name: u, apiGroup: rbac.authorization.k8s.io}]
      - [{kind: ServiceAccount, name: s}]
      - [{kind: ServiceAccount, name: s, apiGroup: ""}]
      - [{kind: ServiceAccount, name: s, namespace: other}]
NetworkPolicy:
  base: {spec: {podSelector: {}}}
  fields:
    /spec/podSelector: [{}, {matchLabels: {a: b}}, {matchLabels: {a: b, c: d}}]
    /spec/policyTypes: [null, [Ingress], [Ingress, Egress]]
    /spec/ingress:
      - null
      - []
      - [{}]
      - [{ports: [{port: 80}]}]
      - [{ports: [{port: 80, protocol: TCP}]}]
      - [{ports: [{port: 80, protocol: UDP}]}]
      - [{from: [{podSelector: {}}]}]
Gadget:
  base: {spec: {}}
  fields:
    /spec/replicas: [null, 0, 1]
    /spec/text: [null, "", a]
    /spec/ratio: [null, 1.0, 0.5]
    /spec/part: [null, {}, {label: a}, {label: a, enabled: false}, {enabled: false}]
    /spec/parts: [null, [], [{}], [{label: a}], [{label: a, enabled: true}]]
    /spec/map: [null, {}, {a: b}, {a: b, c: d}]
    /spec/slots:
      - null
      - [{name: a, part: {label: x}}]
      - [{name: a, part: {label: x}}, {name: b, part: {enabled: true}}]
      - [{name: b, part: {enabled: true}}, {name: a, part: {label: x}}]
      - [{name: c, part: {}}]
every kind:
  base: {}
  fields:
    /metadata/labels: [null, {}, {a: "1"}, {a: "1", b: ""}, {b: ""}]
    /metadata/annotations: [null, {x/y: z}, {x/y: w}]
