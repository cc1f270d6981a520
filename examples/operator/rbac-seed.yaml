# What the operator needs in the cluster that it runs against, with its default --namespace.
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
---
# The machine controller. Leave out the rest of this file if it does not run, or runs with --user-clusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kkp-operator-machines}
rules:
  - apiGroups: [cluster.k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Only for Machines taken over from the Go controller.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kkp-operator-machines}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kkp-operator-machines}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
---
# What Machines refer to. Add your own Secrets and ConfigMaps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kkp-operator-machines, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [machine-controller-anexia, machine-controller-kubevirt]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kkp-operator-machines, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kkp-operator-machines}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
---
# Only for --manage-nodes without --user-clusters. Otherwise leave out the rest of this file.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kkp-operator-nodes}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [cluster.k8s.io]
    resources: [machinesets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kkp-operator-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kkp-operator-nodes}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
---
apiVersion: v1
kind: Namespace
metadata: {name: cloud-init-settings}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kkp-operator-nodes, namespace: cloud-init-settings}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kkp-operator-nodes, namespace: cloud-init-settings}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kkp-operator-nodes}
subjects: [{kind: ServiceAccount, name: kkp-operator, namespace: kubermatic}]
