"""Two-stage training of PathChat+ on DeepSpeed."""
