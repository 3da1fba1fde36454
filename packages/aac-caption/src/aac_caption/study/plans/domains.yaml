# The thesis's four regimes, and then two small tunings that it did not try.
title: Domain adaptation
domains: [animals, vehicles]
settings: {preset: thesis}
adaptation: {preset: thesis}
methods:
  Generic: {}
  Domain only: {train_on: domain}
  External: {train_on: external}
  External first, nothing frozen: {after: External, method: full}
  External first, all attention frozen: {after: External, method: "freeze:roles=attention"}
  External first, encoder attention frozen: {after: External, method: "freeze:roles=encoder-attention"}
  Generic first, nothing frozen: {after: Generic, method: full}
  Generic first, all attention frozen: {after: Generic, method: "freeze:roles=attention"}
  Generic first, encoder attention frozen: {after: Generic, method: "freeze:roles=encoder-attention"}
  Generic first, LoRA: {after: Generic, method: lora, sweep: {learning_rate: [1.0e-4, 1.0e-3]}}
  Generic first, gated HPT: {after: Generic, method: hpt-gated, sweep: {learning_rate: [1.0e-4, 1.0e-3]}}
