apiVersion: v2
name: outfeed
description: A flight recorder for model training
type: application
version: 0.1.0
appVersion: 0.1.0
