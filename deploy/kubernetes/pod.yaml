# A `pod_template`. Lorenz adds the name, its labels, the join token and the command.
apiVersion: v1
kind: Pod
metadata:
  namespace: lorenz-workers
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
spec:
  serviceAccountName: lorenz-worker
  terminationGracePeriodSeconds: 120 # For a run to stop, and for its after_run hook.
  securityContext:
    runAsNonRoot: true
    runAsUser: 2000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: worker
      image: registry.example.com/lorenz-worker:1 # Built from deploy/docker/Dockerfile.
      envFrom:
        - secretRef:
            name: agent-credentials # Such as ANTHROPIC_API_KEY or OPENAI_API_KEY.
            optional: true
      resources:
        requests:
          cpu: "1"
          memory: 2Gi
        limits:
          memory: 4Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
