apiVersion: v2
name: skillcell
description: Serves AI agent skills over HTTP and MCP, each call in a kernel sandbox
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
