"""The kinds of parameter, with their labels, constraints and priors."""
