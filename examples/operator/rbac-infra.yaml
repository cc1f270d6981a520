# What the kubeconfig in a Cluster needs in the KubeVirt infra cluster. To make that kubeconfig:
#   cargo run --example token_kubeconfig -- --namespace kube-system --service-account kkp-infra
apiVersion: v1
kind: ServiceAccount
metadata: {name: kkp-infra, namespace: kube-system}
---
# Cluster-wide, since each Cluster gets a namespace. In namespaced mode a Role with these rules will do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kkp-infra}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [kubevirt-csi]
    verbs: [get, list, watch, patch]
  # Each new token needs a Secret of a new name, so these cannot be limited by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [kubevirt-csi]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [instancetype.kubevirt.io]
    resources: [virtualmachineinstancetypes, virtualmachinepreferences]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [get, list, watch, create, delete]
  # Only for Machines. The last three are cluster-wide in namespaced mode too.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [watch, create, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [watch]
  - apiGroups: [instancetype.kubevirt.io]
    resources: [virtualmachineclusterinstancetypes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list] # The webhook lists them for a Cluster's defaults.
  - apiGroups: [cdi.kubevirt.io]
    resources: [storageprofiles]
    verbs: [get]
  # The rest is the CSI driver's Role. Holding its rules lets the provider grant them without `escalate`.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances, virtualmachines]
    verbs: [get, list]
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachineinstances/addvolume, virtualmachineinstances/removevolume]
    verbs: [update]
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachines/addvolume, virtualmachines/removevolume]
    verbs: [update]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kkp-infra}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kkp-infra}
subjects: [{kind: ServiceAccount, name: kkp-infra, namespace: kube-system}]
