"""From detections and a reviewer's verdicts to counts with intervals. docs/count-method.md explains the method."""
