"""What users hold: thin fronts for the layers below."""
