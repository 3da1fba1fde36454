"""Pages to look at and listen to: the report of a run, and the review of detections."""
