# One study on Kubernetes, with KubeRay 1.5.1 or later. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hybrid-mil
spec:
  # Edit the study, the bucket and both images. The pods go when the job ends, so --out is remote.
  entrypoint: python /opt/hybrid-mil/submit.py thesis --out s3://YOUR-BUCKET/thesis
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt resumes from the bucket
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: YOUR-REGISTRY/hybrid-mil
              envFrom:
                - secretRef:
                    name: hybrid-mil-s3  # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {cpu: "2", memory: 6Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR-REGISTRY/hybrid-mil
                envFrom:
                  - secretRef:
                      name: hybrid-mil-s3  # workers read a folder of slides themselves
                resources:
                  requests: {cpu: "8", memory: 8Gi}
                  limits: {cpu: "8", memory: 8Gi}
