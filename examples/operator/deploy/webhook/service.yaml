apiVersion: v1
kind: Service
metadata: {name: kkp-operator-webhook, namespace: kubermatic}
spec:
  selector: {app.kubernetes.io/name: kkp-operator}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
