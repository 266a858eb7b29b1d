apiVersion: v2
name: hyperframes
description: Teams of expert agents that talk in signed frames, run by a durable workflow engine.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
