apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sharedconfigs.example.com
spec:
  group: example.com
  scope: Cluster
  names:
    kind: SharedConfig
    plural: sharedconfigs
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata:
              type: object
              properties:
                name:
                  description: It is the value of a label on each copy.
                  type: string
                  maxLength: 63
            namespaceLabels:
              description: The labels that a namespace must have to get a copy.
              type: object
              additionalProperties:
                type: string
            data:
              type: object
              additionalProperties:
                type: string
