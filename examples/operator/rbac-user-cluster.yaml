# What the kubeconfig in a Cluster's Secret machinecontroller-kubeconfig needs in its user cluster, for --user-clusters.
# The one that KKP makes has these rights already.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kkp-machines, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kkp-machines}
rules:
  # Only a join time-out deletes Machines.
  - apiGroups: [cluster.k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [cluster.k8s.io]
    resources: [machinesets]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # The user data in cloud-init-settings, and whatever Machines refer to.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kkp-machines}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kkp-machines}
subjects: [{kind: ServiceAccount, name: kkp-machines, namespace: kube-system}]
