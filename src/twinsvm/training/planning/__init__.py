"""The planner: a pure function from a problem's statistics to solver configurations."""
