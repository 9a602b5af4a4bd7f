"""From a `ModelSpec` and a dataset to fitted planes: planning, feature spaces and assembly."""
