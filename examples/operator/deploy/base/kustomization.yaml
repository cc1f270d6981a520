apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, operator.yaml]
images:
  - {name: kkp-operator, newName: registry.example.com/kkp-operator, newTag: 0.1.0}
