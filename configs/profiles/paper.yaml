# Tables 1 and 2 of the paper. The cosine schedule and ZeRO stage 3 are not settings.
model:
  encoder: MahmoodLab/conchv1_5
  llm: Qwen/Qwen2.5-14B-Instruct
  tile_size: 448
  tokens_per_tile: 128
precision: bfloat16
tf32: true
gradient_checkpointing: true
max_captions: 100000
stage1:
  batch_size: 128
  learning_rate: 2.0e-3
  warmup_ratio: 0.03
  adam_betas: [0.9, 0.999]
  adam_epsilon: 1.0e-8
  weight_decay: 0
  max_gradient_norm: 1.0
  epochs: 1
stage2:
  batch_size_per_device: 2
  gradient_accumulation_steps: 2
  learning_rate: 2.0e-5
  warmup_ratio: 0.03
  adam_betas: [0.9, 0.999]
  adam_epsilon: 1.0e-8
  weight_decay: 0
  max_gradient_norm: 1.0
  epochs: 1
