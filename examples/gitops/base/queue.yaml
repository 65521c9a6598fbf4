apiVersion: gisila.dev/v1alpha1
kind: GisilaQueue
metadata:
  name: shop
spec: {}
