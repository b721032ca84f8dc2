# The demo's pipeline. All its data is synthetic, and the LLM is cut down so that it trains in a few minutes.
curate:
  sources: [slides.yaml]
  questions: {describe: 0.6, feature: 1.5, differential: 1.6}
  validation_share: 0
train:
  profile: tiny
  model: {llm_layers: 3, tokens_per_tile: 2}
  register_as: synthetic-demo
  stage1: {epochs: 0.5}
  stage2: {batch_size: 10, learning_rate: 1.0e-3, epochs: 2}
evaluate:
  benchmarks: [held-out/cohort.csv]
  screening: {max_fields: 16}
promote: {metric: top1, at_least: 0.6}
screen:
  inputs: [cohort/cohort.csv]
  max_fields: 24
