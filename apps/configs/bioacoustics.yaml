# Tuning on short calls above the sonar band, with rare classes:
#   uv run apps/sonar_train.py FOLDER --config apps/configs/bioacoustics.yaml
method: hpt-gated
sample_rate: 32000
segment_seconds: 3
class_weights: true
select: balanced_accuracy
augment:
  time_mask: 24
  band_mask: 12
  mixup: 0.3
