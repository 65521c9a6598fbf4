# Teaches Argo CD the health of the three kinds:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.gisila.dev_GisilaQueue: &check |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the Gisila operator"}
    end
    local holds, message = {}, ""
    for _, condition in ipairs(obj.status.conditions or {}) do
      holds[condition.type] = condition.status == "True"
      if condition.type == "Ready" then message = condition.message end
    end
    if holds.Stalled then return {status = "Degraded", message = message} end
    if holds.Reconciling or not holds.Ready then return {status = "Progressing", message = message} end
    return {status = "Healthy", message = message}
  resource.customizations.health.gisila.dev_WorkerPool: *check
  resource.customizations.health.gisila.dev_BeatSchedule: *check
