apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: graphfold
labels:
  - pairs: {app.kubernetes.io/name: graphfold}
    includeSelectors: true
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption_budget.yaml
  - network_policy.yaml
configMapGenerator:
  - name: graphfold-pipelines
    files: [pipelines.txtpb]
images:
  # Add newName, with the registry that you pushed the image to.
  - name: graphfold-server
    newTag: 0.2.0
