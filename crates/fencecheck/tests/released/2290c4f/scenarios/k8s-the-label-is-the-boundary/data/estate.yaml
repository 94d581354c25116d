estate: data
namespaces: [shop]
