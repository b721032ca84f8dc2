# A Ray cluster for screening from S3. It needs the KubeRay operator, your build of the image, and a secret named
# `slideseek` with RAY_AUTH_TOKEN, PREFECT_API_URL, MLFLOW_TRACKING_URI and the storage's and endpoint's keys.
# Run `slideseek schedule` in the head pod.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: slideseek
spec:
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {}
    template:
      spec:
        containers:
          - &node
            name: ray
            image: slideseek
            env: [{name: RAY_AUTH_MODE, value: token}]
            envFrom: [{secretRef: {name: slideseek}}]
            resources:
              limits: {cpu: "8", memory: 24Gi}
            securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false}
  workerGroupSpecs:
    - groupName: explorers
      replicas: 2
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          containers: [*node]
---
# Only the cluster's own pods and the operator may connect to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: slideseek
spec:
  podSelector:
    matchLabels: {ray.io/cluster: slideseek}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: slideseek}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: kuberay-operator}
