apiVersion: v1
kind: Pod
metadata: { name: labelled, labels: { owner: shop } }
