"""What can differ between two placements of a sensor: one module and one YAML file for each kind."""
