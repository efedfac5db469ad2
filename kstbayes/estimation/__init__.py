"""The likelihood without any prior: its maxima, its profiles, and the guard that they give."""
