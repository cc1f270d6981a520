# The first part of rbac-seed.yaml, which kustomize cannot reach from here.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kkp-operator, namespace: kubermatic}
---
# The credentials and cloud controllers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kkp-operator}
rules:
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cloud-credentials]
    verbs: [get, list, watch, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [csi-infra-kubeconfig]
    verbs: [get, list, watch, patch, delete]
  # Only for --user-clusters.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [machinecontroller-kubeconfig]
    verbs: [list, watch]
  # A rotated CSI token stays valid until the driver has restarted.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [csi-controller]
    verbs: [get]
  # RBAC cannot limit create by name, and cluster namespaces are not known in advance.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kkp-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kkp-operator}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
---
# Credential Secrets, the Seed and the Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kkp-operator, namespace: kubermatic}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, update, delete]
  - apiGroups: [kubermatic.k8c.io]
    resources: [seeds]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # With --worker-name N, add kkp-operator-N.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kkp-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kkp-operator, namespace: kubermatic}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kkp-operator}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
---
# Events about Clusters, which have no namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kkp-operator, namespace: default}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kkp-operator, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kkp-operator}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
