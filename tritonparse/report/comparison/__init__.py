"""What a report adds for comparisons: with a baseline, between variants, the gate and SARIF."""
