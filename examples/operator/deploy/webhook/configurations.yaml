# Beside KKP's own, under other names. Put the webhook's authority into each clientConfig as caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kkp-operator}
webhooks:
  - name: clusters.kkp-operator.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [kubermatic.k8c.io], apiVersions: [v1], resources: [clusters], operations: [CREATE, UPDATE]}
    clientConfig:
      service: {name: kkp-operator-webhook, namespace: kubermatic, path: /mutate-cluster}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kkp-operator}
webhooks:
  - name: clusters.kkp-operator.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [kubermatic.k8c.io], apiVersions: [v1], resources: [clusters], operations: [CREATE, UPDATE]}
    clientConfig:
      service: {name: kkp-operator-webhook, namespace: kubermatic, path: /validate-cluster}
