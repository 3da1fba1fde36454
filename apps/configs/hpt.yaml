# What apps/sonar_train.py starts from. It is a preset, so that any other preset, config or flag overrides it.
preset: hpt
