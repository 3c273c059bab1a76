"""What is measured. A job takes the `Run` and returns a `Section` of the report."""
