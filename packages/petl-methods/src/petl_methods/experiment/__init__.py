"""What the task packages share for a comparison: run folders, the training loop, grids, statistics and the page.

It needs the `study` extra. These modules serve `sonar-cls` and `aac-caption` and are not public names.
"""
