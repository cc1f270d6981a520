apiVersion: apps/v1
kind: Deployment
metadata: {name: kkp-operator, namespace: kubermatic}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: kkp-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kkp-operator}
    spec:
      serviceAccountName: kkp-operator
      # A shutdown waits up to 150 s for an Anexia order to be answered and saved.
      terminationGracePeriodSeconds: 180
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kkp-operator}
      containers:
        - name: operator
          image: kkp-operator
          args:
            - --seed=seed # the name of your Seed
            - --leader-election
            - --user-clusters
            - --metrics-addr=:8085
          ports:
            - {name: metrics, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kkp-operator, namespace: kubermatic}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kkp-operator}
---
apiVersion: v1
kind: Service
metadata:
  name: kkp-operator-metrics
  namespace: kubermatic
  labels: {app.kubernetes.io/name: kkp-operator}
spec:
  # Each replica is scraped by itself, and one that is not ready has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kkp-operator}
  ports:
    - {name: metrics, port: 8085, targetPort: metrics}
