"""Local models: trees that partition the rows, with an exact kernel model in each leaf."""
