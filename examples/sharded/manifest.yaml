# Deploys three replicas of the sharded example. README.md says how to build the image.
apiVersion: v1
kind: Namespace
metadata:
  name: checksums
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: checksums
  namespace: checksums
---
# What sharding needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: checksums
  namespace: checksums
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: checksums
  namespace: checksums
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: checksums}
subjects:
  - {kind: ServiceAccount, name: checksums, namespace: checksums}
---
# What the controller itself needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: checksums
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: checksums
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: checksums}
subjects:
  - {kind: ServiceAccount, name: checksums, namespace: checksums}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checksums
  namespace: checksums
spec:
  replicas: 3
  minReadySeconds: 10 # Lets each new replica take its shards before the next old one goes.
  selector:
    matchLabels: {app: checksums}
  template:
    metadata:
      labels: {app: checksums}
    spec:
      serviceAccountName: checksums
      containers:
        - name: checksums
          image: ko://github.com/kubestow/kubestow/examples/sharded
          args: [--lease-namespace=checksums]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
