"""The option `fixed_point`: models that compute in integers, within a budget of logic and time."""
