# All that the kubernetes driver needs. Whoever may create pods in a namespace can mount its Secrets,
# so the workers get a namespace of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: lorenz-workers
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: lorenz
---
# The daemon's identity, in the cluster or outside it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lorenz-daemon
  namespace: lorenz
---
# The pods' identity. It may do nothing.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lorenz-worker
  namespace: lorenz-workers
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lorenz-daemon
  namespace: lorenz-workers
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lorenz-daemon
  namespace: lorenz-workers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lorenz-daemon
subjects:
  - kind: ServiceAccount
    name: lorenz-daemon
    namespace: lorenz
