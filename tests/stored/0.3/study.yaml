seeds: [0]
methods: {Probe: {method: linear}, HPT: {method: hpt-gated}}
settings: {"backbone": "backbone", "sample_rate": 8000, "segment_seconds": 1.0, "bands": 16, "epochs": 2}
