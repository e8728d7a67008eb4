# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - backup.yaml
  - configure.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - serve.yaml # the HTTP API and the console
  - service.yaml
  - service-monitor.yaml # needs the Prometheus Operator

# The generated name holds a hash, so editing the config rolls the pods.
# A change to the model section may need the job in configure.yaml too.
configMapGenerator:
  - name: knnstream
    files: [config.yaml]

images:
  - name: knnstream
    newName: registry.example.com/knnstream
    newTag: 0.3.0
