"""The plain estimators: parameters, input validation, decision rules, and each model's losses."""
