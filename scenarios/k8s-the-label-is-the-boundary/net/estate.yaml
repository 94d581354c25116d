estate: net
namespaces: [edge]
