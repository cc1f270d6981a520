# A small kOps cluster: cargo run --example state -- --state /tmp/kops create -f examples/kops-cluster.yaml
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: shop.example.com
spec:
  cloudProvider: aws
  kubernetesVersion: 1.35.0
  networkCIDR: 10.10.0.0/16
  nonMasqueradeCIDR: 100.64.0.0/10
  networking:
    cilium: {}
  subnets:
    - {name: a, type: Public, zone: eu-central-1a, cidr: 10.10.0.0/19}
  etcdClusters:
    - name: main
      etcdMembers: [{name: a, instanceGroup: control-plane}]
    - name: events
      etcdMembers: [{name: a, instanceGroup: control-plane}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
  labels: {kops.k8s.io/cluster: shop.example.com}
spec: {role: Master, machineType: t3.medium, minSize: 1, maxSize: 1, subnets: [a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels: {kops.k8s.io/cluster: shop.example.com}
spec: {role: Node, machineType: t3.large, minSize: 0, maxSize: 3, subnets: [a]}
