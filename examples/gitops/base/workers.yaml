apiVersion: gisila.dev/v1alpha1
kind: WorkerPool
metadata:
  name: shop-workers
spec:
  queueRef: {name: shop}
  image: shop:dev
  app: shop:app
  envFrom:
    - configMapRef: {name: shop-settings}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}
