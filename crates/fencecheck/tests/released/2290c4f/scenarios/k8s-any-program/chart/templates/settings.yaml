apiVersion: v1
kind: ConfigMap
metadata:
  name: from-helm
  labels:
    tofu-estate: app
data:
  mode: {{ .Values.mode | quote }}
