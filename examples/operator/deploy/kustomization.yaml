# kubectl apply -k this folder, or webhook/ in its place. Name your image in base/kustomization.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
