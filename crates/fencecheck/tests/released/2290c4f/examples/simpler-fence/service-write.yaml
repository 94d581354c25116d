      - label: { object: service/web, namespace: shop, labels: { touched-by: bob } }
        expect: *not-in-app
