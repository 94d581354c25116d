estate: app
namespaces: [shop]
