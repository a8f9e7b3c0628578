image:
  # Build deploy/Dockerfile and push it where the cluster can pull it.
  repository: loopscope
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with the keys token and metrics-token. Without one, the chart makes one and keeps it.
existingSecret: ""

# Listen on the pod's address, for Prometheus. Otherwise only kubectl port-forward reaches the agent.
expose: false

# Add CAP_SYS_ADMIN. Kernels before 6.6 need it for uprobes, and Debian's and Ubuntu's to sample a
# running thread. Each agent's log says if its node does.
sysAdmin: false

# LOOPSCOPE_* and OTEL_* variables.
env: {}

# Where each node keeps its history.
hostDataDir: /var/lib/loopscope

resources:
  requests: { cpu: 50m, memory: 128Mi }
  limits: { memory: 1Gi }
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
