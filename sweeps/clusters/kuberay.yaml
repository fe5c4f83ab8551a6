# `kubectl apply -f sweeps/clusters/kuberay.yaml`: a CPU head, and GPU workers from zero.
# First replace YOUR_IMAGE, built from the Dockerfile beside this file. docs/cluster.md has the steps.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tradeoff
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  # This also lets the head read its own RayCluster, where the driver finds the worker groups.
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    upscalingMode: Default
    idleTimeoutSeconds: 300
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        restartPolicy: Never
        containers:
          - name: ray-head
            image: YOUR_IMAGE
            envFrom: &store-credentials # Not needed where pods get a role from the cloud.
              - secretRef: {name: tradeoff-store, optional: true}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 32
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          # Add a nodeSelector here for your pool of spot nodes.
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: YOUR_IMAGE
              envFrom: *store-credentials
              env:
                - {name: TRADEOFF_CACHE, value: /cache}
                - {name: TRADEOFF_CACHE_GB, value: "120"}
              resources:
                requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
              volumeMounts:
                - {name: disk, mountPath: /cache, subPath: cache}
                # Steps write their features and weights here before they upload them.
                - {name: disk, mountPath: /tmp, subPath: tmp}
          volumes:
            # A disk of its own: a pod that overfills an emptyDir is evicted without a word.
            - name: disk
              ephemeral:
                volumeClaimTemplate:
                  spec:
                    accessModes: [ReadWriteOnce]
                    resources: {requests: {storage: 200Gi}}
