"""What answers come to: scores with their intervals, and presence."""
