"""Training a detector: embed the annotated audio once, fit the head in closed form, and judge it on held-out audio."""
