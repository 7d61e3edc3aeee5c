# A RayCluster with GPU workers, and the service beside it. docs/clusters.md has the steps.
# Replace the values in capitals. The secret `adaptlam` holds ADAPTLAM_TOKEN, and the secret
# `adaptlam-cluster` holds RAY_AUTH_TOKEN and the bucket's AWS_* variables.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: adaptlam
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 600
    # In env, since a worker's init container checks the head and is given nothing from envFrom.
    env: &token
      - {name: RAY_AUTH_MODE, value: token}
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: adaptlam-cluster, key: RAY_AUTH_TOKEN}
  headGroupSpec:
    # No trial runs here, which leaves the cores to the jobs' drivers.
    rayStartParams: {num-cpus: "0", dashboard-host: 0.0.0.0}
    template:
      spec:
        containers:
          - name: ray-head
            image: &image REGISTRY/adaptlam:0.2.0
            env: *token
            envFrom: &secrets
              - secretRef: {name: adaptlam-cluster}
            resources:
              requests: &head {cpu: "4", memory: 16Gi}
              limits: *head
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              env: *token
              envFrom: *secrets
              resources:
                requests: &worker {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                limits: *worker
---
# The job records and the history. Datasets and runs are in the bucket.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: adaptlam-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adaptlam-service
spec:
  # The records have one writer.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: adaptlam-service}
  template:
    metadata:
      labels: {app: adaptlam-service}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: service
          image: REGISTRY/adaptlam:0.2.0
          command: [adaptlam, serve]
          args:
            - --host=0.0.0.0
            - --address=http://adaptlam-head-svc:8265
            - --storage=s3://BUCKET/adaptlam
            - --autoscale=4
          env:
            - {name: ADAPTLAM_HOME, value: /state}
          envFrom:
            - secretRef: {name: adaptlam}
            - secretRef: {name: adaptlam-cluster}
          ports:
            - {name: http, containerPort: 8642}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: adaptlam-state}
---
apiVersion: v1
kind: Service
metadata:
  name: adaptlam-service
spec:
  selector: {app: adaptlam-service}
  ports:
    - {name: http, port: 8642, targetPort: http}
