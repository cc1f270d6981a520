# It needs a TLS Secret kkp-operator-webhook for kkp-operator-webhook.kubermatic.svc, and its authority in configurations.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, service.yaml, configurations.yaml]
patches:
  - target: {kind: Deployment, name: kkp-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-addr=:9443"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-certs=/certs}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: webhook, containerPort: 9443}}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: certs, mountPath: /certs, readOnly: true}]}
      - {op: add, path: /spec/template/spec/volumes, value: [{name: certs, secret: {secretName: kkp-operator-webhook}}]}
