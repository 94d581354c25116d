namespace: shop
userInfo: { username: release-bot }
oldObject: { apiVersion: v1, kind: Pod, metadata: { name: web, labels: { owner: shop } } }
object: { apiVersion: v1, kind: Pod, metadata: { name: web, labels: { owner: net } } }
