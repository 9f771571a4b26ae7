# Deploys nswebhook. README.md says how to give it an image and a certificate.
apiVersion: v1
kind: Namespace
metadata:
  name: nswebhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nswebhook
  namespace: nswebhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswebhook
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswebhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nswebhook
subjects:
  - kind: ServiceAccount
    name: nswebhook
    namespace: nswebhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nswebhook
  namespace: nswebhook
spec:
  replicas: 1 # Replicas do not share their marks. With more than one, add --strict.
  selector:
    matchLabels: {app: nswebhook}
  template:
    metadata:
      labels: {app: nswebhook}
    spec:
      serviceAccountName: nswebhook
      containers:
        - name: nswebhook
          image: ko://github.com/kubestow/kubestow/examples/nswebhook
          args: ["--listen=:8443", --tls-cert=/tls/tls.crt, --tls-key=/tls/tls.key]
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: /readyz}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: nswebhook-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: nswebhook
  namespace: nswebhook
spec:
  selector: {app: nswebhook}
  ports:
    - {port: 443, targetPort: 8443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: nswebhook
webhooks:
  - name: lifecycle.nswebhook.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun # A deletion leaves a mark, and a dry run does not.
    failurePolicy: Fail
    timeoutSeconds: 15 # Above the 10 s that a request waits for the first sync.
    clientConfig:
      service: {namespace: nswebhook, name: nswebhook, path: /validate}
      caBundle: CA_BUNDLE
    rules:
      - operations: [CREATE]
        apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        scope: Namespaced
      - operations: [DELETE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
    matchConditions:
      # The control plane and the webhook's own pods must start while it is down.
      - name: not-needed-to-recover
        expression: "request.operation != 'CREATE' || !(request.namespace in ['kube-system', 'nswebhook'])"
