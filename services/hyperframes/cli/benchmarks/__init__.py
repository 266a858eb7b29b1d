"""The suites of `hyperframes bench`. Each has a `measure(report)` and runs on stacks of its own."""
