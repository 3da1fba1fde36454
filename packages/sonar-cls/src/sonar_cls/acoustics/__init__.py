"""What a sonar analyst measures, with no model: tonals, propeller rates and levels."""
