apiVersion: v2
name: loopscope
description: Watches the event loops on every node, and says what holds those that stall
type: application
version: 0.1.0
annotations:
  artifacthub.io/license: Apache-2.0
