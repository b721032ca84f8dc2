# The paper's code path at a size that trains on two CPU cores.
model:
  encoder: facebook/dinov2-small
  llm: HuggingFaceTB/SmolLM2-135M-Instruct
  tile_size: 224
  tokens_per_tile: 4
  system_prompt: ""
precision: auto
gradient_checkpointing: false
max_length: 2048
pack_tokens: 2048
feature_cache_gb: 10
checkpoint_minutes: 5
validation_samples: 96
validations_per_stage: 2
device_tflops: 0.3
stage1:
  batch_size: 16
  learning_rate: 1.0e-3
  epochs: 1
stage2:
  batch_size: 24
  learning_rate: 1.0e-4
  adapter_learning_rate: 5.0e-4
  warmup_ratio: 0.08
  epochs: 1
